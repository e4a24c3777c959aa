"""The routes that search."""

from fractions import Fraction
from typing import Any

import numpy as np
from fastapi import APIRouter
from starlette.responses import Response

from lumberyard.index import Index
from lumberyard.matches import Matches
from lumberyard.reports import as_csv
from lumberyard.search.options import DEFAULT_K, DEFAULT_SCAN_LIMIT
from lumberyard.search.pattern import Given, check_pattern
from lumberyard.service.lanes import Lanes
from lumberyard.service.limits import Refusal, Setup
from lumberyard.service.models import Answer, Answers, BatchRequest, Keywords, Pattern, SearchRequest
from lumberyard.service.replies import json_reply
from lumberyard.times import SECOND

_KEYWORDS = frozenset(Keywords.model_fields) - {"time_budget"}
# A pattern's length times its band. The clock is not read within a batch of such comparisons.
_MOST_CELLS, _QUICK_CELLS = 1 << 23, 1 << 18


def add_search_routes(router: APIRouter, index: Index, lanes: Lanes, setup: Setup) -> None:
    def check_length(samples: int) -> None:
        if samples > setup.max_pattern:
            raise Refusal(422, f"A pattern may have {setup.max_pattern:,} samples. Shorten it, or raise --max-pattern.")

    def warps_slowly(samples: int, band: int | None) -> bool:
        if (cells := samples * min(band or 0, samples)) > _MOST_CELLS:
            raise Refusal(422, f"Under DTW, the length times the band may be {_MOST_CELLS:,}. Narrow the band.")
        return cells > _QUICK_CELLS

    def check_matches(count: int) -> None:
        if count > setup.max_matches:
            raise Refusal(
                422, f"An answer may have {setup.max_matches:,} matches. Ask for fewer, or raise --max-matches."
            )

    def given(body: Pattern) -> Given:
        values = check_pattern(body.pattern or [])
        check_length(values.size)
        step = None if body.step is None else Fraction(body.step).limit_denominator(SECOND) * SECOND
        return Given(values, step, tuple(body.headings))

    def keywords(body: Keywords, seconds: float, is_last: bool) -> dict[str, Any]:
        chosen = {name: getattr(body, name) for name in body.model_fields_set & _KEYWORDS}
        if body.scan_limit is not None:
            chosen["scan_limit"] = min(body.scan_limit, DEFAULT_SCAN_LIMIT)
        if is_last and body.k is None and (body.radius, body.min_correlation) != (None, None):
            chosen["k"] = setup.max_matches + 1  # enough to know that there are too many, in bounded memory
        return chosen | {"time_budget": seconds}

    def as_document(matches: Matches, has_pattern: bool, has_samples: bool) -> dict[str, Any]:
        document = matches.to_dict()
        if has_samples := has_samples or matches.pattern.ndim > 1:  # a client cannot line channels up
            if len(matches) * matches.pattern.size > setup.max_samples:
                raise Refusal(422, f"An answer may have {setup.max_samples:,} samples. Ask for fewer matches.")
            for rank, match in enumerate(document["matches"]):
                match["samples"] = matches.samples(rank).tolist()
        return document | {"pattern": np.ascontiguousarray(matches.pattern)} if has_pattern or has_samples else document

    @router.post("/search", response_model=Answer, responses={200: {"content": {"text/csv": {}}}})
    async def search(body: SearchRequest) -> Response:
        """The windows nearest to a pattern, best first."""
        if (body.pattern is None) == (body.like is None):
            raise Refusal(400, 'Give either "pattern" or "like".')
        check_matches(body.k or 0)
        like, patterns = body.like, [] if body.like else [given(body)]
        length = patterns[0].values.size if patterns else 0
        if like and body.dtw:
            length = len(await lanes.run(lambda: index.stretch(like.series, like.start, like.stop)))

        def find(seconds: float, is_last: bool) -> list[Matches]:
            if like is None:
                return index.search_many(patterns, **keywords(body, seconds, is_last))
            stretch = index.stretch(like.series, like.start, like.stop)
            check_length(len(stretch) * len(body.channels or "1"))
            return [index.search_like(like.series, stretch.start, stretch.stop, **keywords(body, seconds, is_last))]

        def reply(answers: list[Matches]) -> Response:
            check_matches(len(answers[0]))
            if body.format == "csv":
                return Response(as_csv(answers[0]), media_type="text/csv")
            return json_reply(as_document(answers[0], bool(like or body.filter_pattern), body.samples))

        return await lanes.search(find, body.time_budget, reply, warps_slowly(length, body.dtw))

    @router.post("/search/batch", response_model=Answers)
    async def search_many(body: BatchRequest) -> Response:
        """The same for several patterns, which share the limits of one request."""
        check_matches(len(body.patterns) * (body.k or DEFAULT_K))
        patterns = [given(one if isinstance(one, Pattern) else Pattern(pattern=one)) for one in body.patterns]

        def find(seconds: float, is_last: bool) -> list[Matches]:
            return index.search_many(patterns, **keywords(body, seconds, is_last))

        def reply(answers: list[Matches]) -> Response:
            check_matches(sum(map(len, answers)))
            return json_reply({"answers": [as_document(one, body.filter_pattern, False) for one in answers]})

        is_slow = warps_slowly(max((one.values.size for one in patterns), default=0), body.dtw)
        return await lanes.search(find, body.time_budget, reply, is_slow)
