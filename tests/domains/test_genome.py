"""Genome search against a plain dynamic programme, and on real data against a full edlib scan."""

import gzip
import json
import re
import runpy
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import edlib
import numpy as np
import pytest
from copying_store import CopyingStore
from helpers import ROOT
from sequences import (
    AMINO_ACIDS,
    CODES,
    awkward_records,
    cut,
    distances,
    fasta,
    letters,
    matched_by,
    mutated,
    naive_search,
    read,
    reverse_complement,
)

import lumberyard
from lumberyard import DamagedIndexError, InputError, LocationError
from lumberyard.domains import genome
from lumberyard.domains.genome import exact, fastx, index, kmers, reference, scan, verification
from lumberyard.store import FolderStore


def assert_aligns(records, query, target, start, end, strand, edits, cigar, strands="+-"):
    """The cigar leads through all of both, with that many edits."""
    ours, theirs = iter(query if strand == "+" else reverse_complement(query)), iter(records[target][start:end])
    steps = "".join(step * int(count) for count, step in re.findall(r"(\d+)([=XID])", cigar))
    for step in steps:
        pair = step == "D" or next(ours), step == "I" or next(theirs)
        assert step in "ID" or matched_by(pair[0], strands)[ord(pair[1])] == (step == "=")
    assert not [*ours, *theirs]
    assert len(steps) - steps.count("=") == edits


def scanned(records, query, strands="+-"):
    asked = [query, reverse_complement(query)][: len(strands)]
    if set(query) & CODES[strands].keys():
        return min(distances(one, record, strands).min() for record in records.values() for one in asked)
    return min(edlib.align(one, record, "HW")["editDistance"] for record in records.values() for one in asked)


@pytest.fixture
def no_scan(monkeypatch):
    monkeypatch.setattr(exact, "scan", None)


@pytest.fixture
def small_pages(monkeypatch):
    monkeypatch.setattr("lumberyard.write.build._REMOTE_PAGE_BYTES", 256)
    monkeypatch.setattr(reference, "_LEAST_BLOCK", 5)
    monkeypatch.setattr(kmers, "_SORTED_AT_ONCE", 500)
    monkeypatch.setattr(scan, "_CHUNK", 100)


@pytest.mark.slow
@pytest.mark.parametrize("alphabet", ["ACGT", AMINO_ACIDS])
@pytest.mark.parametrize("seeds_share", [0, 2, 1000])
def test_answers_are_the_naive_ones(tmp_path, random, monkeypatch, small_pages, alphabet, seeds_share):
    monkeypatch.setattr(exact, "_SEEDS_SHARE", seeds_share)
    records, strands = awkward_records(random, alphabet), "+-" if alphabet == "ACGT" else "+"
    genome.build(CopyingStore(tmp_path), records)
    wildcard = "N" if alphabet == "ACGT" else "X"
    text = "".join(records.values())  # so some queries cross a border
    queries = [text[:30], text[-30:], text[-12:] + "ACGT", "Q" * 5, "Q" * 64, letters(random, 50, alphabet)]
    for length in np.geomspace(1, 200, 45, dtype=int):
        query = mutated(random, cut(random, text, length), random.integers(length // 5 + 1), alphabet)
        queries.append(reverse_complement(query) if random.choice(list(strands)) == "-" else query)
    for query in queries:
        opened, within = genome.Genome(CopyingStore(tmp_path)), len(query) // 6  # with no page at hand
        for k, max_edits in [
            (1, 999),
            (4, 999),
            (1, within),
            (None, within) if len(query) > 3 else (9, 0),
            (2, within),
        ]:
            matches = opened.search(query, k, max_edits=max_edits)
            expected = naive_search(records, query, k, max_edits, strands) if query.strip(wildcard) else []
            assert [match[:5] for match in matches] == expected, query
            for match in matches:
                assert_aligns(records, query, *match[:6], strands)
    assert opened.search_many(queries * 6, 2) == [opened.search(query, 2) for query in queries] * 6


@pytest.mark.slow
def test_seeds_prove_edits_that_spoil_every_piece_but_one(tmp_path, random, monkeypatch, no_scan):
    monkeypatch.setattr(exact, "_SEEDS_SHARE", 100)
    text = letters(random, 20_000)
    opened = genome.build(tmp_path, {"a": text})
    for start, spacing in zip(range(0, 19_000, 1500), range(9, 22), strict=True):
        parts = [text[first : first + spacing] for first in range(start, start + 10 * spacing, spacing)]
        for query in ("Q".join(parts), "".join(part[1:] for part in parts)):  # the diagonals drift as far as they can
            assert [match[:5] for match in opened.search(query)] == naive_search({"a": text}, query, 1, None)


def test_a_large_family_of_repeats_needs_no_scan(tmp_path, random, no_scan):
    unit = letters(random, 200)
    copies = [mutated(random, unit, 16) + letters(random, 300) for _ in range(400)]
    (match,) = genome.build(tmp_path, {"a": "".join(copies)}).search(copies[77][:180])
    assert (match.start, match.edits) == (sum(map(len, copies[:77])), 0)


def test_a_query_longer_than_every_record(tmp_path, random):
    records = {str(number): letters(random, random.integers(1, 40)) for number in range(60)}
    query = records["7"] + records["8"] + letters(random, 100)
    matches = genome.build(tmp_path, records).search(query, 5, max_edits=999)
    assert [match[:5] for match in matches] == naive_search(records, query, 5, None)
    assert genome.Genome(tmp_path).search(query, 5, max_edits=999, exact=False) == matches  # no walk fills a window


def test_case_uracil_and_ambiguity(tmp_path):
    opened = genome.build(tmp_path, {"rna": "ccccGAUUACAnrGGAUccccc"})
    assert opened.search("gattacaNRggat")[0][:6] == ("rna", 4, 17, "+", 0, "13=")
    assert opened.search(b"AUCCYNUGUAAUC")[0][:6] == ("rna", 4, 17, "-", 0, "13=")
    (match,) = opened.search("GAYTACAAAGGAT", max_edits=2)
    assert match.alignment() == ("GAYTACAAAGGAT", "|||||||..||||", "GATTACANRGGAT")
    assert opened.search_many(["", "GATTACA"], max_edits=0)[0] == []


def test_the_alphabet_is_detected_or_given(tmp_path, random):
    assert genome.build(tmp_path / "a", {"p": letters(random, 99, AMINO_ACIDS)}).alphabet == "protein"
    assert genome.build(tmp_path / "b", {"p": "GATTACA"}).search("TGTAATC")[0].edits == 0
    assert genome.build(tmp_path / "c", {"p": "GATTACA"}, alphabet="protein").search("TGTAATC") == []
    assert genome.build(tmp_path / "d", {"primer": "GGNTAYGGNGARTTYYTNYTRCA"}).alphabet == "dna"


def test_approximate_alignments_are_real(tmp_path, random, small_pages):
    records = awkward_records(random, "ACGT")
    genome.build(CopyingStore(tmp_path), records)
    opened, text = genome.Genome(CopyingStore(tmp_path)), "".join(records.values())
    queries = [mutated(random, cut(random, text, 150), edits) for edits in range(0, 60, 3)] + [
        "Q" * 70,
        "ACG",
    ]
    for query, matches in zip(queries, opened.search_many(queries, 3, max_edits=999, exact=False), strict=True):
        assert len(matches) == 3
        assert matches[0].edits >= scanned(records, query)
        for match in matches:
            assert_aligns(records, query, *match[:6])


def test_the_walks_alone_find_a_near_copy(tmp_path, random, monkeypatch):
    text = letters(random, 30_000)
    opened = genome.build(tmp_path, {"a": text[:10_000], "b": text[10_000:]})
    monkeypatch.setattr(exact, "find_candidates", None)
    monkeypatch.setattr(exact, "scan", None)
    query = reverse_complement(text[15_000:15_100] + "Q" + text[15_100:15_200])
    assert opened.search(query, exact=False)[0][:6] == ("b", 5000, 5200, "-", 1, "100=1I100=")


def test_every_store_keeps_a_genome_through_copies_and_changes(tmp_path, random, store_type):
    records, store = {"a": letters(random, 60_000), "b": letters(random, 9000)}, store_type(tmp_path / "first")
    genome.build(store, records)
    queries = [mutated(random, cut(random, records[name], 120), edits) for name in "ab" for edits in (0, 5, 40)]
    expected = genome.Genome(store).search_many(queries, 1, max_edits=99)
    assert [matches[0].edits for matches in expected] == [scanned(records, query) for query in queries]
    with lumberyard.copy(store, target := store_type(tmp_path / "second")) as series:
        series.change_windows(add=[100])
        series.compact()
        assert (series.check(), series.info().attachment) == ([], "genome")
        for change in (lambda: series.append({"c": np.arange(9)}), lambda: series.remove("a")):
            with pytest.raises(InputError, match="genome build --overwrite"):
                change()
        with pytest.raises(InputError, match="genome build --overwrite"):
            series.remove(before=5)
        with pytest.raises(InputError, match="genome build --overwrite"):
            series.append(lumberyard.survey({"a": np.arange(9)}))  # as the service and Spark give it
    assert genome.Genome(target).search_many(queries, 1, max_edits=99) == expected
    assert genome.Genome(target).search(queries[0], exact=False) == expected[0]
    lumberyard.build(target, np.arange(9), overwrite=True)
    with pytest.raises(LocationError, match="holds no genome"):
        genome.Genome(target)


@pytest.mark.slow
def test_a_remote_batch_takes_two_trips_and_a_few_pages(tmp_path, random, no_scan):
    text, store = letters(random, 400_000), CopyingStore(tmp_path)
    opened = genome.build(store, {"a": text})
    opened.search(text[:100])
    trips, fetched = store.traffic.round_trips, store.traffic.bytes_fetched
    opened.search_many([mutated(random, cut(random, text, 100), 3) for _ in range(4)])
    assert store.traffic.round_trips - trips == 2
    assert store.traffic.bytes_fetched - fetched < len(text)  # of nine bytes a letter

    store.cache_bytes = 50_000
    starts = range(0, 390_000, 13_000)
    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(lambda at: opened.search(text[at : at + 100])[0].start, starts)) == list(starts)
    fetched = store.traffic.bytes_fetched
    opened.search(text[:100])
    assert store.traffic.bytes_fetched > fetched  # the cache was emptied


@pytest.mark.parametrize("blob", ["text", "kmers", "directory"])
def test_damage_is_found(tmp_path, random, blob):
    genome.build(tmp_path, {"a": letters(random, 3000)})
    (path,) = tmp_path.glob(f"{blob}-*")
    content = bytearray(path.read_bytes())
    content[200] ^= 1
    path.write_bytes(content)
    assert [path.name in fault for fault in lumberyard.check(tmp_path)] == [True]
    with pytest.raises(DamagedIndexError):
        genome.Genome(tmp_path).search("GATTACA")


def test_a_failed_overwrite_leaves_the_old_genome(tmp_path, monkeypatch):
    genome.build(tmp_path, {"old": "GATTACA"})
    files = set(tmp_path.iterdir())
    monkeypatch.setattr(FolderStore, "publish", None)
    with pytest.raises(TypeError):
        genome.build(tmp_path, {"new": "GATTACA"}, overwrite=True)
    assert (set(tmp_path.iterdir()), genome.Genome(tmp_path).search("GATT")[0].target) == (files, "old")


def test_limits_and_options(tmp_path, monkeypatch):
    opened = genome.build(tmp_path / "a", {"a": "A" * 50})
    monkeypatch.setattr(verification, "MAX_MATCHES", 20)
    monkeypatch.setattr(index, "MAX_LETTERS", 9)
    for mistake, message in [
        (lambda: opened.search("A", max_edits=0), "over 20 matches"),
        (lambda: opened.search("A" * 1_000_001), "Cut it"),
        (lambda: opened.search("A", 0), "k must be"),
        (lambda: opened.search("A", max_edits=0.5), "max_edits must be"),
        (lambda: opened.search([1, 2]), "str or bytes"),
        (lambda: opened.search_many("ACGT"), "a list of queries"),
        (lambda: genome.build(tmp_path / "b", {"a": "ACGT", "b": "ACGTA"}), "Split the records"),
        (lambda: genome.build(tmp_path / "b", {"a": "ACGT"}, alphabet="rna"), "'dna' or 'protein'"),
    ]:
        with pytest.raises(InputError, match=message):
            mistake()
    assert not (tmp_path / "b").exists()


def test_the_command_line(run, random):
    records = {"chr1": letters(random, 900), "chr2": letters(random, 700)}
    forward = records["chr1"][100:130] + "Q" + records["chr1"][130:200]
    queries = {"f": forward, "empty": "", "r": reverse_complement(records["chr2"][50:150])}
    assert "1,600 bases of 2 records" in run("genome", "build", "g", fasta("g.fa", records)).stderr
    search = "genome", "search", "g", fasta("q.fa", queries)

    result = run(*search, "--format", "json")
    answer = json.loads(result.stdout)
    assert [match.pop("mapq") for match in answer["matches"]] == [60, 60]
    assert answer == {
        "matches": [
            {"query": "f", "target": "chr1", "start": 100, "end": 200, "strand": "+", "edits": 1, "cigar": "30=1I70="},
            {"query": "r", "target": "chr2", "start": 50, "end": 150, "strand": "-", "edits": 0, "cigar": "100="},
        ],
        "exact": True,
    }
    assert "No match for 1 of 3 queries" in result.stderr
    assert run(*search, "--format", "paf").stdout.splitlines() == [
        "f\t101\t0\t101\t+\tchr1\t900\t100\t200\t100\t101\t60\tNM:i:1\tcg:Z:30=1I70=\ttp:A:P",
        "r\t100\t0\t100\t-\tchr2\t700\t50\t150\t100\t100\t60\tNM:i:0\tcg:Z:100=\ttp:A:P",
    ]
    lines = run(*search).stdout.splitlines()
    assert lines[1].split() == ["f", "chr1", "100", "200", "+", "1", "60"]
    assert [line[10:] for line in lines[2:5]] == [
        forward[:80],
        "|" * 30 + " " + "|" * 49,
        forward[:80].replace("Q", "-"),
    ]
    assert len(json.loads(run(*search, "-k", 3, "--max-edits", 99, "--format", "json").stdout)["matches"]) == 6
    assert not json.loads(run(*search, "--approximate", "--format", "json").stdout)["exact"]

    result = run(*search[:3], "--sequence", "MEEPQSDPSV", "--max-edits", 1, "--format", "json")
    assert json.loads(result.stdout)["matches"] == []
    assert "look like protein" in result.stderr
    assert "genome" in run("info", "g").stdout
    assert "already holds" in run("genome", "build", "g", "g.fa", fails=True).stderr
    assert "genome build --overwrite" in run("append", "g", "g.fa", fails=True).stderr
    assert "either" in run(*search[:3], fails=True).stderr


def test_files_as_people_save_them(run):
    Path("g.txt").write_bytes(
        ">a β-lactam\r\ngatt aca\r\n\r\nGGCC\r\n>none\n>a too\nTTTTTTCC\n>a#2\nCACACAGT\n>\x1b[2J\nGAGAGAGA".encode()
    )
    Path("q.fq.gz").write_bytes(
        gzip.compress(b"@\nTTTTTTCC\n+\nIIIIIIII\n@b x\nTTACAGG\n+\nIIIIIII\n@c\nGAGAG\n+\nIIIII\n")
    )
    notes = run("genome", "build", "g", "g.txt").stderr
    assert "'none'" in notes and "'a#3'" in notes
    rows = [line.split("\t") for line in run("genome", "search", "g", "q.fq.gz", "--format", "paf").stdout.splitlines()]
    assert [(row[0], row[5], row[7]) for row in rows] == [
        ("unnamed1", "a#3", "0"),
        ("b", "a", "2"),
        ("c", r"\x1b[2J", "0"),
    ]


@pytest.mark.parametrize("block", [1, 5, 1000])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r", " \t\n"])
@pytest.mark.parametrize(
    ("before", "after"), [("", ""), ("\ufeff", "\n"), ("\n", "\n\n"), ("\ufeff \n\n", "\n \n\n\n\n")]
)
def test_marks_and_empty_lines_around_the_records(tmp_path, monkeypatch, before, after, newline, block):
    monkeypatch.setattr(fastx, "_BLOCK", block)
    for content, last in (
        (">a x\nGATT\nACA\n>b\nCC", b"CC"),
        ("@a x\nGATTACA\n+\nIIIIIII\n@b\nCC\n+\nII", b"CC"),
        ("@a x\nGATTACA\n+\nIIIIIII\n@b\n\n+\n", b""),
    ):
        (tmp_path / "q.gz").write_bytes(gzip.compress((before + content + after).replace("\n", newline).encode()))
        assert list(genome.read_records(tmp_path / "q.gz")) == [("a", b"GATTACA"), ("b", last)]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("q.txt", b"GATTACA\n", "neither FASTA nor FASTQ"),
        ("q.fq", b"@a\nGATTACA\n+\n\n", "line 4"),
        ("q.fa", b">a\n1 GATTACA\n", "'1' at position 0"),
        ("q.fa", ">a\nGATTACA\n".encode("utf-16"), "UTF-8"),
        ("q.fa", b"", "no "),
        ("q.fq", b"@a\nGATTACA\n+\nII\n", "line 4"),
        ("q.fa.gz", gzip.compress(b">a\nGATTACA\n" * 99)[:-20], "Cannot read"),
        ("q.fa.gz", gzip.compress(b">a\nGATTACA\n" * 99)[:12] + b"\xff" * 30, "Cannot read"),
        ("q.fa", None, "No such file"),
    ],
    ids=range(9),
)
def test_bad_files_are_refused(run, name, content, message):
    genome.build("g", {"a": "GATTACA"})
    if content is not None:
        Path(name).write_bytes(content)
    for command in (("build", "other"), ("search", "g")):
        result = run("genome", *command, name, fails=True)
        assert message in result.stderr and not result.stdout


@pytest.mark.parametrize(
    ("path", "queries"),
    [
        ("genome/vcholerae_O395.fasta.gz", 6),
        ("genome/swissprot_sample.fasta.gz", 12),
        ("wild/grch37_n_runs.fasta", 60),
        ("wild/hg19_softmasked.fa", 60),
    ],
)
def test_real_sequences_give_the_scans_distance(tmp_path, random, shared_data, path, queries):
    records, opened = read(shared_data / path), genome.build(tmp_path, shared_data / path)
    alphabet, strands = (AMINO_ACIDS, "+") if "swissprot" in path else ("ACGT", "+-")
    for edits in np.linspace(0, 30, queries, dtype=int):
        query = mutated(random, cut(random, records[random.choice(list(records))], 120), edits, alphabet)
        if query.strip("N"):
            (match,) = opened.search(query, 1, max_edits=120)
            assert match.edits == scanned(records, query, strands)
            assert_aligns(records, query, *match[:6], strands)


def test_simulated_reads_with_n_as_paf(run, shared_data):
    phage, path = shared_data / "genome/lambda_phage.fasta", shared_data / "genome/lambda_simulated_reads.fq.gz"
    run("genome", "build", "g", phage)
    records, reads = read(phage), read(path)
    rows = [line.split("\t") for line in run("genome", "search", "g", path, "--format", "paf").stdout.splitlines()]
    mapped = [row[0] for row in rows]
    assert mapped == [name for name in reads if name in set(mapped)] and len(mapped) > 0.97 * len(reads)
    for name, _, _, _, strand, target, _, start, end, same, columns, _, edits, cigar, _ in rows[::40]:
        assert edits == f"NM:i:{scanned(records, reads[name])}"
        assert int(same) == sum(map(int, re.findall(r"(\d+)=", cigar)))
        assert_aligns(records, reads[name], target, int(start), int(end), strand, int(columns) - int(same), cigar)


def test_real_reads_need_no_scan(tmp_path, shared_data, no_scan):
    path = shared_data / "genome/ecoli_K12_MG1655.fasta.gz"
    records, reads = read(path), list(read(shared_data / "genome/ecoli_1K_reads.fq.gz").values())
    found = [matches[0] for matches in genome.build(tmp_path, path).search_many(reads)]
    origin = {name: sequence[:1100] for name, sequence in records.items()}  # where the reads come from
    assert [match.edits for match in found] == [scanned(origin, one) for one in reads]


def test_the_example_draws(tmp_path, shared_data, monkeypatch):
    arguments = [shared_data / "genome/lambda_phage.fasta", "--out", tmp_path / "genome.png"]
    monkeypatch.setattr(sys, "argv", ["genome.py", *map(str, arguments)])
    runpy.run_path(ROOT / "examples/genome.py", run_name="__main__")
    assert (tmp_path / "genome.png").read_bytes().startswith(b"\x89PNG")
