"""Outlines in an ordinary index, one series each."""

import math
from collections.abc import Iterator
from itertools import islice
from typing import Self

import numpy as np

import lumberyard.index
from lumberyard._util.arrays import Singles
from lumberyard._util.progress import ProgressCallback
from lumberyard.domains.shapes import layout
from lumberyard.domains.shapes.matches import ShapeMatch, ShapeMatches
from lumberyard.domains.shapes.outlines import STEPS, Outline
from lumberyard.domains.shapes.tracing import ImageSource, ImageSources, name_of, trace, trace_all
from lumberyard.errors import InputError, LocationError
from lumberyard.matches import Match, Matches
from lumberyard.search.request.options import DEFAULT_K, Options
from lumberyard.toolkit import Location, append_exclusively, check_vacant


class ShapeIndex:
    """An open index of shapes. `index` is the ordinary `Index` under it, which removes, checks and refreshes."""

    def __init__(self, location: Location) -> None:
        self.index = lumberyard.index.StoredIndex(location)
        if first := next(self.names(), None):
            self.outline(first)  # refuses any other kind of index

    def __reduce__(self) -> tuple[type["ShapeIndex"], tuple[str]]:
        """A pickle holds only the location."""
        return ShapeIndex, self.index.__reduce__()[1]

    def search(self, image: ImageSource, k: int = DEFAULT_K, *, mirror: bool = False) -> ShapeMatches:
        """Return the `k` shapes nearest to an image's, each at its best rotation, and mirrored if allowed."""
        return self._search(name_of(image), trace(image), k, mirror)

    def search_many(
        self,
        images: ImageSources,
        k: int = DEFAULT_K,
        *,
        mirror: bool = False,
        progress: ProgressCallback | None = None,
    ) -> list[ShapeMatches]:
        """Return what `search` would for each of several images, given as to `build`."""
        return [self._search(name, outline, k, mirror) for name, outline in trace_all(images, progress).items()]

    def search_like(self, name: str, k: int = DEFAULT_K, *, mirror: bool = False) -> ShapeMatches:
        """Return the shapes nearest to a stored one, which is left out."""
        return self._search(name, self.outline(name), k, mirror, left_out=name)

    def add(self, images: ImageSources, *, progress: ProgressCallback | None = None) -> list[str]:
        """Store more images, given as to `build`. Returns the names of those that were not stored already."""
        outlines = trace_all(images, progress)

        def new_series() -> dict[str, Singles]:
            for name in outlines.keys() & self.names():
                if not np.allclose(self.outline(name).series, outlines.pop(name).series, atol=1e-4):
                    raise InputError(
                        f"The index has another shape named {name!r}, so nothing was added. Rename the new image, or "
                        "drop the old one with 'lumberyard remove'."
                    )
            return _as_series(outlines)

        append_exclusively(self.index, new_series)  # or another writer might add one of these names meanwhile
        return list(outlines)

    def names(self) -> Iterator[str]:
        """Return the shapes' names, in the order in which they were added."""
        return (series.name for series in self.index.series())

    def outline(self, name: str) -> Outline:
        if len(self.index.stretch(name)) == layout.LENGTH and (outline := layout.from_samples(self.index.read(name))):
            return outline
        raise LocationError(
            f"This is not an index of shapes: its series {name!r} is no outline. Make one with "
            "'lumberyard shapes build' or, if that series was appended by mistake, drop it with 'lumberyard remove'."
        )

    def close(self) -> None:
        self.index.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _search(self, label: str, query: Outline, k: int, mirror: bool, left_out: str | None = None) -> ShapeMatches:
        k = Options(k).max_matches or DEFAULT_K
        sides = {False: query, True: query.mirrored()} if mirror else {False: query}
        # The best k of both sides are among the best k of each.
        found = [
            (match, is_mirrored)
            for is_mirrored, side in sides.items()
            for match in self._nearest(side, k + (left_out is not None))
            if match.series != left_out
        ]
        best: dict[str, tuple[Match, bool]] = {}
        for match, is_mirrored in sorted(found, key=lambda pair: (pair[0].distance, pair[0].id)):
            best.setdefault(match.series, (match, is_mirrored))
        matches = []
        outlines = []
        for match, is_mirrored in islice(best.values(), k):
            outlines.append(self.outline(match.series))
            angle = sides[is_mirrored].angle_to(outlines[-1], match.start // layout.COLUMNS)
            matches.append(ShapeMatch(match.series, match.distance / math.sqrt(STEPS), angle, is_mirrored))
        return ShapeMatches(label, matches, query, outlines)

    def _nearest(self, query: Outline, k: int) -> Matches:
        """Return the best window of each of the `k` nearest series: the exclusion zone is as long as a series."""
        return self.index.search(layout.as_pattern(query), k, normalize=False, exclusion=layout.LENGTH)


def build(
    location: Location, images: ImageSources, *, overwrite: bool = False, progress: ProgressCallback | None = None
) -> ShapeIndex:
    """Store the outlines of images in a new index, and open it.

    Args:
        location: A folder that is new or empty, or hbase://host:port/name.
        images: The paths of files and folders, or a mapping from names to paths, arrays of pixels or Pillow images.
        overwrite: Replace an index at the location.
        progress: Called with the share of the images that are traced.
    """
    check_vacant(location, overwrite)  # before the long work
    series = _as_series(trace_all(images, progress))
    lumberyard.index.build(location, series, [layout.WINDOW], overwrite=overwrite).close()
    return ShapeIndex(location)


def _as_series(outlines: dict[str, Outline]) -> dict[str, Singles]:
    return {name: layout.as_samples(outline) for name, outline in outlines.items()}
