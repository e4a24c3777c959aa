"""Which reads count as mapped, what ambiguity codes match, and the mapping quality."""

import math

import numpy as np
import pytest
from copying_store import CopyingStore
from sequences import (
    AMINO_ACIDS,
    CODES,
    awkward_records,
    cut,
    fasta,
    letters,
    mutated,
    naive_search,
    read,
    reverse_complement,
)

from lumberyard.domains import genome
from lumberyard.domains.genome import exact, scan
from lumberyard.domains.genome.queries import significant_edits

PRIMER = "GTGYCAGCMGCCGCGGTAA"  # 515F, of the 16S ribosomal RNA


def degenerate(random, sequence, share, strands):
    """Put an ambiguity code that stands for the letter in place of about this share of the letters."""
    result = list(sequence)
    for at in np.flatnonzero(random.random(len(result)) < share):
        result[at] = random.choice([code for code, own in CODES[strands].items() if result[at] in own] or [result[at]])
    return "".join(result)


def most_edits_by_the_manual(query, size, alphabet, strands):
    p = 1 / 4 if alphabet == "ACGT" else 1 / 17
    m = sum(max(1 - math.log(len(CODES[strands].get(letter, letter)), len(alphabet)), 0) for letter in query)
    edits, expected = -1, size * len(strands) * p**m
    while expected <= 0.01:
        edits += 1
        expected *= (m - edits) / (edits + 1) * (1 - p) * (2 + p) / p
    return edits


@pytest.mark.slow
@pytest.mark.parametrize(("alphabet", "strands"), [("ACGT", "+-"), (AMINO_ACIDS, "+")])
@pytest.mark.parametrize("seeds_share", [0, 1000])
def test_matches_and_qualities_are_the_naive_ones(tmp_path, random, monkeypatch, alphabet, strands, seeds_share):
    monkeypatch.setattr(exact, "_SEEDS_SHARE", seeds_share)
    monkeypatch.setattr(scan, "_CHUNK", 100)
    records = awkward_records(random, alphabet)
    opened = genome.build(CopyingStore(tmp_path), records)
    text = "".join(records.values())
    qualities = set()
    for length in np.geomspace(14, 130, 100, dtype=int):
        source = records["repeats"] if random.random() < 0.5 else text
        query = mutated(random, cut(random, source, length), random.integers(length // 6), alphabet)
        query = degenerate(random, query, random.choice([0, 0.1, 0.4]), strands)
        query = reverse_complement(query) if random.choice(list(strands)) == "-" else query
        if (limit := most_edits_by_the_manual(query, len(text), alphabet, strands)) < 0:
            continue
        expected = naive_search(records, query, 3, limit, strands)
        matches = opened.search(query, 3)
        assert [match[:5] for match in matches] == expected, query
        if expected:
            best, second = [*(one[4] for one in expected), limit + 1][:2]
            second = min(second, max(len(query) // 12, best + len(query) // 100) + 1)
            assert [match.mapq for match in matches] == [min(20 * (second - best), 60), 0, 0][: len(matches)], query
            assert opened.search(query) == opened.search(query, max_edits=best)[:1] == matches[:1]
            qualities.add(matches[0].mapq)
    assert {0, 20, 60} <= qualities


def test_seeds_alone_find_a_query_with_codes_in_every_seed(tmp_path, random, monkeypatch):
    text = letters(random, 200_000)
    opened = genome.build(tmp_path, {"a": text})
    monkeypatch.setattr(exact, "scan", None)
    for start in range(0, 190_000, 5000):
        query = degenerate(random, text[start : start + 90], 0.25, "+-")
        for strand, asked in (("+", query), ("-", reverse_complement(query))):
            assert opened.search(asked)[0][:6] == ("a", start, start + 90, strand, 0, "90=")


@pytest.mark.slow
def test_the_quality_of_a_short_read_needs_no_scan(tmp_path, random, monkeypatch):
    text = letters(random, 2_000_000)
    opened = genome.build(tmp_path, {"a": text})
    monkeypatch.setattr(exact, "scan", None)
    reads = [text[500:530], text[500:510] + "Q" + text[511:530], text[500:510] + "QQ" + text[512:530]]
    assert [matches[0].mapq for matches in opened.search_many(reads)] == [60, 40, 20]


def test_chance_gives_no_match(run, random):
    text = letters(random, 20_000) + "N" * 500 + letters(random, 20_000)
    opened = genome.build("g", {"a": text})
    reads = {"unknown": "N" * 40, "few": "N" * 35 + "ACGTA", "foreign": letters(random, 150), "own": text[99:199]}
    search = "genome", "search", "g", fasta("q.fa", reads), "--format", "paf"
    result = run(*search)
    assert [line.split("\t")[0] for line in result.stdout.splitlines()] == ["own"]
    assert "No match for 3 of 4 queries" in result.stderr and "--max-edits" in result.stderr
    rows = [line.split("\t") for line in run(*search, "-k", 1, "--max-edits", 150).stdout.splitlines()]
    assert [(row[0], row[11]) for row in rows] == [("few", "0"), ("foreign", "0"), ("own", "60")]
    assert opened.search(reads["foreign"], exact=False) == []
    assert [(match.edits, match.mapq) for match in opened.search("GANTC")] == [(0, 0)]  # a motif is still found


def test_the_limits_that_the_manual_gives():
    assert [significant_edits(length, 2 * 4_639_675, 1 / 4) for length in (14, 20, 30, 50, 150, 1000)] == [
        -1,
        1,
        4,
        12,
        49,
        371,
    ]


def test_a_primer_and_foreign_reads_in_e_coli(run, random, shared_data, monkeypatch):
    opened = genome.build("g", shared_data / "genome/ecoli_K12_MG1655.fasta.gz")
    (pylori,) = read(shared_data / "genome/hpylori_G27.fasta.gz").values()
    assert not any(opened.search_many([pylori[start : start + 150] for start in range(50_000, 1_000_000, 200_000)]))
    monkeypatch.setattr(exact, "scan", None)
    paf = run("genome", "search", "g", "--sequence", PRIMER, "--max-edits", 0, "--format", "paf").stdout
    rows = [line.split("\t")[11:] for line in paf.splitlines()]
    assert rows == [["0", "NM:i:0", "cg:Z:19=", f"tp:A:{kind}"] for kind in "PSSSSSS"]
    assert [match.mapq for match in opened.search(PRIMER)] == [0]
