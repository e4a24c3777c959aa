"""A closed curve as a series that its position, size and rotation do not change."""

import cmath
import math
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from lumberyard._util.arrays import Singles
from lumberyard.errors import InputError

Points = NDArray[np.complex128]  # x + iy, with y up

POINTS = 128  # of an outline
STEPS = 64  # the rows of its series
_POINTS_A_STEP = POINTS // STEPS
_FINE_POINTS = 16 * POINTS
_BEND_SPAN = POINTS // 16  # the points to either side over which a bend is measured
_BEND_WEIGHT = 0.3
_SWEEP_SPAN = POINTS // 32
_SWEEP_WEIGHT = 0.5
_LOWEST, _HIGHEST = (0, -1.25), (2.5, 1.25)  # of each column. Few values go beyond, and `layout` needs limits.


class Outline(NamedTuple):
    """Equally spaced points, anticlockwise about their mean and at a root mean square of 1 from it.

    The series has a row for every second point, and two columns:
    - its distance from the mean, raised where the curve bulges and lowered where it is dented;
    - how fast the line from the mean sweeps out area there, which is negative where the curve doubles back.

    It is not z-normalised, so a circle's stays flat, and a shallow star differs from a deep one.
    """

    points: Points
    series: Singles

    @classmethod
    def along(cls, corners: Points) -> Self:
        """Return the outline of a polygon, which may run either way round."""
        if np.ndim(corners) != 1 or not 0 < abs(area := signed_area(corners)) < np.inf:
            raise InputError("These corners enclose no area. Give three or more, each as x + 1j * y.")
        closed = np.append(corners, corners[0])[:: 1 if area > 0 else -1]
        lengths = np.cumulative_sum(np.abs(np.diff(closed)), include_initial=True)
        fine = np.interp(np.linspace(0, lengths[-1], _FINE_POINTS, endpoint=False), lengths, closed)
        # From the farthest point, so that a turned copy is sampled at the same places and not between them.
        points = np.roll(fine, -np.abs(fine - fine.mean()).argmax())[:: _FINE_POINTS // POINTS]
        points = (points - points.mean()) / points.std()
        return cls(points, _series_of(points))

    def mirrored(self) -> "Outline":
        """Return the outline flipped left to right, and so walked the other way from the same start."""
        return Outline(-self.points[-np.arange(POINTS)].conj(), self.series[-np.arange(STEPS)])

    def angle_to(self, other: "Outline", step: int) -> float:
        """Return the anticlockwise turn, in degrees that best lays this outline on another, begun at this step."""
        first = step % STEPS * _POINTS_A_STEP
        turned = np.concatenate([other.points[first:], other.points[:first]])
        return math.degrees(cmath.phase(np.vdot(self.points, turned)))


def signed_area(corners: Points) -> float:
    """Return a polygon's area, which is positive if it runs anticlockwise."""
    return float(np.vdot(corners, np.roll(corners, -1)).imag / 2)


def _series_of(points: Points) -> Singles:
    arriving = points - np.roll(points, _BEND_SPAN)
    leaving = np.roll(points, -_BEND_SPAN) - points
    bends = (arriving.conj() * leaving).imag / np.mean(np.abs(arriving) ** 2)
    headings = np.roll(points, -_SWEEP_SPAN) - np.roll(points, _SWEEP_SPAN)
    sweeps = (points.conj() * headings).imag / np.mean(np.abs(headings))
    columns = np.abs(points) + _BEND_WEIGHT * bends, _SWEEP_WEIGHT * sweeps
    return np.column_stack(columns)[::_POINTS_A_STEP].clip(_LOWEST, _HIGHEST).astype(np.float32)
