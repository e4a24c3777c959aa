"""Answering `discords`, `motifs` and `profile`: the engine finds the windows, and this gives them names and times."""

import math
from typing import Any

import numpy as np

from lumberyard._util.arrays import Ints
from lumberyard.discovery.discords import FoundDiscords, find_discords
from lumberyard.discovery.motifs.finding import FoundMotifs, find_motifs
from lumberyard.discovery.pairs import Terms
from lumberyard.discovery.profile import FoundProfile, find_profile
from lumberyard.discovery.questions.answers import Discords, Motifs, Occurrences, Profile
from lumberyard.discovery.questions.options import DiscordOptions, MotifOptions, WindowOptions
from lumberyard.discovery.questions.terms import effort_of, window_terms
from lumberyard.questions.lookups import labels_of
from lumberyard.search.searcher import Searcher


def answer_discords(searcher: Searcher, options: DiscordOptions) -> Discords:
    terms = window_terms(searcher, options)._replace(skip_flatlines=options.skip_flatlines)
    found = find_discords(searcher, terms, options.k, effort_of(options))
    if not found.exact:
        proof = "each distance is exact, but a window that was passed over may be farther from its neighbour"
        found = _noting(found, f"{proof}: up to {found.unseen_bound:.5g}" if found.unseen_bound < math.inf else proof)
    return Discords(**_fields(searcher, terms, found.ids, found.starts, found), unseen_bound=found.unseen_bound)


def answer_motifs(searcher: Searcher, options: MotifOptions) -> Motifs:
    terms = window_terms(searcher, options)._replace(skip_flatlines=options.skip_flatlines)
    found = find_motifs(searcher, terms, options.k, effort_of(options), options.radius, options.max_occurrences)
    if not found.exact:
        found = _noting(found, f"each distance is exact, and {found.proved} of the motifs are proved to be the closest")
    ranks, ids, starts, distances = found.occurrences
    names, times = labels_of(searcher.snapshot, ids, starts)
    counts = np.bincount(ranks, minlength=len(found.ids))
    if options.max_occurrences and options.max_occurrences in counts:
        note = f"A motif with a count of {options.max_occurrences + 2:,} may occur more often. Raise --max-occurrences."
        found = found._replace(notes=(*found.notes, note))
    return Motifs(
        **_fields(searcher, terms, found.ids, found.starts, found),
        counts=counts + 2,
        occurrences=Occurrences(ranks, names, starts, times, distances, ids),
        proved=found.proved,
    )


def answer_profile(searcher: Searcher, options: WindowOptions) -> Profile:
    terms = window_terms(searcher, options)
    found = find_profile(searcher, terms, effort_of(options))
    if not found.exact:
        found = _noting(found, "each window has the nearest neighbour found so far, and may have a nearer one")
    starts = found.first + np.arange(len(found.distances))
    return Profile(**_fields(searcher, terms, np.full(len(starts), found.series_id), starts, found), first=found.first)


def _noting(found: Any, proof: str) -> Any:
    return found._replace(notes=(*found.notes, f"Time ran out: {proof}."))


def _fields(
    searcher: Searcher, terms: Terms, ids: Ints, starts: Ints, found: FoundDiscords | FoundMotifs | FoundProfile
) -> dict[str, Any]:
    """Return the fields that every table of `Neighbors` has."""
    names, times = labels_of(searcher.snapshot, ids, starts)
    neighbor_names, neighbor_times = labels_of(searcher.snapshot, found.neighbor_ids, found.neighbor_starts)
    return {
        "names": names,
        "starts": starts,
        "times": times,
        "distances": found.distances,
        "neighbor_names": neighbor_names,
        "neighbor_starts": found.neighbor_starts,
        "neighbor_times": neighbor_times,
        "ids": ids,
        "neighbor_ids": found.neighbor_ids,
        "length": terms.filters.length,
        "normalized": terms.normalize,
        "exact": found.exact,
        "notes": found.notes,
    }
