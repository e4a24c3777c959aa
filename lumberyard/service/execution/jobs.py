"""A request to search, checked and ready to run in any thread or process."""

import time
from contextlib import suppress
from typing import Any, Literal, NamedTuple

import numpy as np
from starlette.responses import Response

from lumberyard._util.times import Moment
from lumberyard.errors import LumberyardError
from lumberyard.index import StoredIndex
from lumberyard.matches import Matches
from lumberyard.reports import as_csv
from lumberyard.search.request.pattern import Pattern
from lumberyard.service.limits import Config, RequestError
from lumberyard.service.routes.replies import json_reply


class Job(NamedTuple):
    config: Config
    keywords: dict[str, Any]  # of `Index.search`
    patterns: list[Pattern]
    form: Literal["json", "samples", "csv", "batch"] = "json"
    like: tuple[str, Moment, Moment] | None = None  # a stretch to search for, instead of patterns
    bits: int | None = None  # to look up the pattern's bucket, instead of searching

    @property
    def seconds(self) -> float:
        return min(self.keywords.get("time_budget", np.inf), self.config.max_seconds)

    def try_briefly(self, index: StoredIndex, seconds: float) -> Response | None:
        """Return the response, or None if the search needs more than these seconds."""
        if self.seconds <= seconds:
            return self.finish(index)
        answers, ran_out = self._find(index, self.keywords, seconds)
        return None if ran_out else self._reply(answers)

    def finish(self, index: StoredIndex) -> Response:
        """Return the response, or refuse a search that runs out of time, unless that was the user's own time budget."""
        keywords = self.keywords
        is_unbounded = self.bits or self.keywords.keys() & {"radius", "min_correlation"}
        if is_unbounded:  # enough to know that there are too many, in bounded memory
            keywords = {"k": self.config.max_matches + 1} | keywords
        answers, ran_out = self._find(index, keywords, self.seconds)
        if ran_out and self.seconds != keywords.get("time_budget"):
            raise RequestError(
                422,
                f"The search needs over {self.seconds:g} seconds. Narrow it, give it a time_budget to get the best so "
                "far, or raise --max-seconds.",
            )
        return self._reply(answers)

    def _find(self, index: StoredIndex, keywords: dict[str, Any], seconds: float) -> tuple[list[Matches], bool]:
        """Return the answers, and whether time ran out."""
        if self.bits:
            return [index.bucket(self.patterns[0], self.bits, keywords.get("k"))], False
        began = time.perf_counter()
        keywords = keywords | {"time_budget": seconds}
        if self.like:
            stretch = index.stretch(*self.like)
            self.config.check_pattern(len(stretch) * (len(keywords.get("channels", ())) or 1))
            answers = [index.search_like(self.like[0], stretch.start, stretch.stop, **keywords)]
        else:
            answers = index.search_many(self.patterns, **keywords)
        return answers, time.perf_counter() - began >= seconds and not all(answer.exact for answer in answers)

    def _reply(self, answers: list[Matches]) -> Response:
        self.config.check_matches(sum(map(len, answers)))
        if self.form == "csv":
            return Response(as_csv(answers[0]), media_type="text/csv")
        documents = [self._document(answer) for answer in answers]
        return json_reply({"answers": documents} if self.form == "batch" else documents[0])

    def _document(self, matches: Matches) -> dict[str, Any]:
        document = matches.to_dict()
        has_samples = self.form == "samples" or matches.pattern.ndim > 1  # a client cannot line channels up
        if has_samples:
            if matches.lengths.sum() * matches.pattern[0].size > self.config.max_samples:
                raise RequestError(
                    422, f"An answer may have {self.config.max_samples:,} samples. Ask for fewer matches."
                )
            for rank, match in enumerate(document["matches"]):
                match["samples"] = matches.samples(rank).tolist()
        # Whatever changes a pattern by default also leaves a note.
        if has_samples or self.like or matches.notes or self.keywords.keys() & {"filter_pattern", "channels"}:
            document["pattern"] = np.ascontiguousarray(matches.pattern)
        return document


def warm_up(index: StoredIndex) -> None:
    """Load the search's machine code before anybody waits for it."""
    with suppress(LumberyardError):
        index.search(np.arange(next(iter(index.info().windows), 256)) % 7, time_budget=0.2)
