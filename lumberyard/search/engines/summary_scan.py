"""The scan over block summaries, which reads less than a byte a sample."""

import math

from lumberyard.arrays import Ints, Singles
from lumberyard.encoding.summaries import BLOCK
from lumberyard.search.areas import Area, Chunk
from lumberyard.search.engines import level_scan, shape_scan
from lumberyard.search.state import Search

# Beyond each of these, the FFT scan is quicker.
_MAX_LENGTH = 1 << 13
_MAX_RESIDUAL_SHARE = 0.6  # of a normalised pattern's energy, that block means do not hold
_MAX_SHAPE_CUTOFF = 1.4


class SummaryScan:
    """One pattern against an area's summaries. It declines the chunks where another scan would be quicker."""

    def __init__(self, search: Search, area: Area) -> None:
        self._search, self._area = search, area
        self._failed_at = 0.0  # it tries only with a cutoff well below this
        self._failures = 0  # in a row
        metric, length = search.metric, area.length
        if not area.segment or area.step > 1 or metric.band or length > _MAX_LENGTH:
            return
        if metric.is_raw and length >= level_scan.MIN_LENGTH:
            self._levels, self._failed_at = level_scan.levels_of(metric, length), math.inf
        elif not metric.is_raw and length >= shape_scan.MIN_LENGTH:
            self._outline = shape_scan.outline_of(search.pattern.values)
            if self._outline.axis[-1] ** 2 < _MAX_RESIDUAL_SHARE:
                self._failed_at = _MAX_SHAPE_CUTOFF

    @property
    def applies(self) -> bool:
        return self._failed_at > 0

    def screen(self, chunk: Chunk) -> tuple[Singles, Ints] | None:
        search, area, cutoff = self._search, self._area, self._search.cutoff
        if cutoff >= 0.9 * self._failed_at or not area.segment:
            return None
        first, last = -(-chunk[0] // BLOCK), -(-(chunk[1] - 1) // BLOCK) + (area.length - BLOCK + 1) // BLOCK
        columns = area.segment.levels, area.segment.shapes
        for column in columns:
            column.require(first, last, search.stats)
        means, residuals = (column.values[first:last] for column in columns)
        search.findings.engines.add("summary")
        search.stats.bytes_read += means.nbytes + residuals.nbytes
        blocks = means, residuals, first, area.ranges, chunk
        if search.metric.is_raw:
            bounds, starts, is_complete = level_scan.screen_levels(*blocks, search.metric, self._levels, cutoff)
        else:
            bounds, starts, is_complete = shape_scan.screen_shapes(*blocks, self._outline, cutoff)
        if not is_complete:
            self._fail(cutoff)
        return (bounds, starts) if is_complete else None

    def is_worth(self, chunk: Chunk, survivors: int) -> bool:
        """Whether measuring this many candidates, of which later limits drop some, beats an FFT of the chunk."""
        if survivors * (self._area.length + 512) <= 12 * (chunk[1] - chunk[0]):
            self._failures = 0
            return True
        self._fail(self._search.cutoff)
        return False

    def _fail(self, cutoff: float) -> None:
        # Under the raw distance, a chunk at the pattern's own level says little about the others.
        self._failures += 1
        if self._failures > (2 if self._search.metric.is_raw else 0):
            self._failed_at = cutoff
