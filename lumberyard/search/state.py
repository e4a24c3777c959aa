"""One pattern's search, while it runs."""

import math

from lumberyard.matches import Stats
from lumberyard.search.best import Best
from lumberyard.search.query import Options, Pattern

# Distances are rounded to this, so that windows that tie on paper also tie here, and a copy is at exactly 0.
RESOLUTION = 2.0**-32
_ENGINES = ("tree", "summary", "fft", "direct", "flat")


class Search:
    def __init__(self, pattern: Pattern, options: Options, zone: int) -> None:
        self.pattern, self.options = pattern, options
        self.scale = math.sqrt(pattern.length)  # a distance is a bound times this
        self.min_correlation = -math.inf if options.min_correlation is None else float(options.min_correlation) - 1e-12
        radius = min(2 * self.scale, math.inf if options.radius is None else float(options.radius))
        radius = min(radius, math.sqrt(2 * pattern.length * (1 - self.min_correlation)))
        self.best = Best(options.most_matches, zone, round(radius / RESOLUTION) * RESOLUTION)
        self.stats = Stats()
        self.engines: set[str] = set()
        self.unseen_bound = math.inf

    @property
    def cutoff(self) -> float:
        """A window whose bound is above this cannot match."""
        return self.best.limit[0] / self.scale + 1e-6

    @property
    def wanted(self) -> int:
        """About how many matches to plan for."""
        return self.best.k or 10

    @property
    def is_limited(self) -> bool:
        return self.best.limit[0] < 1.999 * self.scale

    @property
    def engine_names(self) -> str:
        return "+".join(name for name in _ENGINES if name in self.engines)
