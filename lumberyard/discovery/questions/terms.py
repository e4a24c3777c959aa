"""From a question's options to the engine's terms."""

import math
import time
from typing import Any

from lumberyard.discovery.effort import Effort
from lumberyard.discovery.pairs import Terms
from lumberyard.discovery.questions.options import PairOptions, WindowOptions
from lumberyard.errors import InputError
from lumberyard.questions.lookups import in_samples
from lumberyard.questions.question import Length
from lumberyard.search.scope.selection import Filters
from lumberyard.search.searcher import Searcher
from lumberyard.series import MIN_LENGTH


def terms_of(options: PairOptions, length: int = MIN_LENGTH) -> Terms:
    """Return the terms for windows of this length, with the default exclusion and distance."""
    checked: dict[str, Any] = vars(options)  # their lists have become tuples
    chosen = {name: checked[name] for name in ("series", "where", "since", "until", "channels")}
    filters = Filters(length, len(options.channels or ()) or 1, **chosen)
    return Terms(filters, checked["against"], options.past_only)


def window_terms(searcher: Searcher, options: WindowOptions) -> Terms:
    """Return the terms of a question about windows of one length."""
    length = searcher.snapshot.settings.whole_length if options.length is None else options.length
    if length is None:
        raise InputError(
            "Give the windows' length, in samples or as a time such as 6s: about that of one event or cycle. "
            "To find what is unusual without a length, use 'anomalies'."
        )
    terms = terms_of(options, length_of(searcher, options, length))
    exclusion = None if options.exclusion is None else _samples_of(searcher, options, options.exclusion)
    return terms._replace(exclusion=exclusion, normalize=options.normalize)


def length_of(searcher: Searcher, options: PairOptions, length: Length) -> int:
    """Return a window's length in samples."""
    samples = _samples_of(searcher, options, length)
    if samples < MIN_LENGTH and not isinstance(length, int):
        raise InputError(
            f"That duration is under {MIN_LENGTH} samples, which is too few for a window. Give a longer one."
        )
    return samples


def _samples_of(searcher: Searcher, options: PairOptions, length: Length) -> int:
    """Return a length in samples. A duration must mean the same in the asked series and in their neighbours'."""
    filters, against, *_ = terms_of(options)
    samples = in_samples(searcher, length, filters)
    if against and (others := in_samples(searcher, length, filters._replace(series=against, where=None))) != samples:
        raise InputError(
            f"That duration is {samples:,} samples, but {others:,} in the series that they are compared against. "
            "Bring the series to one step with --resample, or give the length in samples."
        )
    return samples


def effort_of(options: PairOptions) -> Effort:
    """Return the effort, whose time begins now."""
    seconds = math.inf if options.time_budget is None else options.time_budget
    return Effort(time.perf_counter() + seconds, options.progress)
