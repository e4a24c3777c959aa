"""Outlines in an ordinary index, one series each."""

import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from typing import Self

import numpy as np

import lumberyard.index
from lumberyard._util.arrays import Singles
from lumberyard._util.progress import ProgressCallback
from lumberyard.domains.shapes import layout
from lumberyard.domains.shapes.held import Found, HeldShapes
from lumberyard.domains.shapes.matches import ShapeMatch, ShapeMatches
from lumberyard.domains.shapes.outlines import STEPS, Outline
from lumberyard.domains.shapes.tracing import ImageSource, ImageSources, name_of, trace, trace_all
from lumberyard.errors import InputError, LocationError
from lumberyard.matches import Match
from lumberyard.search.request.options import DEFAULT_K, Options
from lumberyard.toolkit import Location, append_exclusively, check_vacant

_MOST_HELD = 1 << 14  # shapes, of 4 kB each
_READ_IN_ONE_SEARCH = 25  # shapes, which take as long to read as the engine takes to search


@dataclass
class _State:
    """What is known of one version of the index."""

    version: str
    count: int  # of its shapes
    searches: int = 0
    held: HeldShapes | None = None


class ShapeIndex:
    """An open index of shapes. `index` is the ordinary `Index` under it, which removes, checks and refreshes."""

    def __init__(self, location: Location) -> None:
        self.index = lumberyard.index.StoredIndex(location)
        self._state = _State("", 0)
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
        sides = [query, query.mirrored()] if mirror else [query]
        held = self._held_shapes()
        nearest = (held.nearest if held else self._nearest)(sides, k + (left_out is not None))
        found = [one for one in nearest if one.name != left_out][:k]
        matches = [
            ShapeMatch(name, distance / math.sqrt(STEPS), sides[side].angle_to(outline, step), bool(side))
            for name, outline, distance, side, step in found
        ]
        return ShapeMatches(label, matches, query, [one.outline for one in found])

    def _nearest(self, sides: list[Outline], k: int) -> list[Found]:
        """Return the `k` shapes nearest to any side of a query. They are among the best `k` of each side.

        The exclusion zone is as long as a series, so the engine finds the best window of each.
        """
        found = [
            (match, number)
            for number, side in enumerate(sides)
            for match in self.index.search(layout.as_pattern(side), k, normalize=False, exclusion=layout.LENGTH)
        ]
        best: dict[str, tuple[Match, int]] = {}
        for match, side in sorted(found, key=lambda pair: (pair[0].distance, pair[0].id)):
            best.setdefault(match.series, (match, side))
        return [
            Found(match.series, self.outline(match.series), match.distance, side, match.start // layout.COLUMNS)
            for match, side in islice(best.values(), k)
        ]

    def _held_shapes(self) -> HeldShapes | None:
        """Return all the shapes if they are few, once searching for them has cost as much as reading them will."""
        state = self._state
        if state.version != (version := self.index.version):
            state = self._state = _State(version, self.index.info().series)
        state.searches += 1
        if 0 < state.count <= _MOST_HELD and state.searches == 2 + state.count // _READ_IN_ONE_SEARCH:
            with suppress(InputError, LocationError):  # a series that is no shape matters only if it is found
                state.held = HeldShapes({name: self.outline(name) for name in self.names()})
        return state.held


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
