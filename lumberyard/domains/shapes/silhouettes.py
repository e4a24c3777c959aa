"""Telling an image's shape from its background."""

from functools import reduce
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lumberyard._util.arrays import Array
from lumberyard._util.extras import import_extra
from lumberyard.errors import InputError

Image = import_extra("PIL.Image", "shapes")
ImageChops = import_extra("PIL.ImageChops", "shapes")
filters = import_extra("skimage.filters", "shapes")
measure = import_extra("skimage.measure", "shapes")

Mask = NDArray[np.bool_]

WORKING_SIDE = 2048  # larger images are reduced to this
_MIN_SIDE = 8
_MIN_TRANSPARENT = 0.01  # of the pixels. Fewer are only a screenshot's rounded corners.
_MIN_SEPARATION = 4  # deviations between the two sides' means. Halves of noise are 2.7 apart, and of a gradient 3.5.
_MIN_CORNERS_BORDER = 0.1  # the share of the border that makes pieces in the corners more than specks


def silhouette(image: Any) -> Mask:
    """Return the largest shape in a Pillow image, with its holes filled, and cropped."""
    contrast = _contrast(image)
    mask = _cropped(_foreground(np.asarray(contrast) > _threshold(contrast)))
    outside = measure.label(np.pad(~mask, 1, constant_values=True), connectivity=1)
    filled = outside != outside[0, 0]
    pieces = measure.label(filled)
    shape = _cropped(pieces == np.bincount(pieces[filled]).argmax())
    if max(shape.shape) < _MIN_SIDE:
        raise InputError(f"its largest shape is under {_MIN_SIDE} pixels across. Use a picture that shows it larger.")
    return shape


def _contrast(image: Any) -> Any:
    """Return a grey image of how far each pixel is from the usual colour of the border."""
    image = _bands_to_compare(image)
    image = image.reduce(-(-max(image.size) // WORKING_SIDE))
    differences = []
    for band in image.split():
        border = np.sort(_border(np.asarray(band)))
        differences.append(band.point(np.abs(np.arange(256) - border[len(border) // 2]).tolist()))
    return reduce(ImageChops.lighter, differences)


def _bands_to_compare(image: Any) -> Any:
    """Return, in 8 bits, the opacity of a cut-out; and otherwise the grey or colour bands."""
    if image.mode.startswith(("I", "F")):
        return in_eight_bits(np.asarray(image))
    if image.has_transparency_data:
        image = image.convert("RGBA")
        opacity = image.getchannel("A")
        is_transparent = np.asarray(opacity) < opacity.getextrema()[1] / 2
        if is_transparent.mean() >= _MIN_TRANSPARENT:
            return opacity
    return image.convert("L" if image.mode in ("1", "L") else "RGB")


def in_eight_bits(values: Array) -> Any:
    """Return pixels of any range as an 8-bit image. Pillow's own conversion would clip them at 255."""
    values = values.astype(np.float32)
    if not np.isfinite(values).all():
        raise InputError("some of its pixels are NaN or infinite. Give those the background's value.")
    values -= values.min()
    values *= 255 / (values.max() or 1)
    return Image.fromarray(values.round().astype(np.uint8))


def _threshold(contrast: Any) -> int:
    """Return Otsu's threshold, or raise if it does not separate a shape from a background."""
    counts = np.array(contrast.histogram(), np.float64)
    levels = np.arange(256)
    if np.count_nonzero(counts) < 2:
        raise InputError("it is blank. Use a picture of a shape on a plain background.")
    threshold = int(filters.threshold_otsu(hist=counts))
    low, high = (np.average(levels, weights=counts * side) for side in (levels <= threshold, levels > threshold))
    variance = np.average((levels - np.where(levels <= threshold, low, high)) ** 2, weights=counts)
    if high - low < _MIN_SEPARATION * np.sqrt(variance):
        raise InputError("no shape stands out from its background. Cut the shape out, or put it on a plain one.")
    return threshold


def _foreground(mask: Mask) -> Mask:
    """Return the mask, or its inverse if the mask is really the background.

    A closely cropped shape may cover most of the border. What differs from the border then lies in several corners.
    """
    if _border(mask).mean() >= _MIN_CORNERS_BORDER:
        corners = measure.label(mask, connectivity=1)[[0, 0, -1, -1], [0, -1, 0, -1]]
        if len(set(corners) - {0}) > 1:
            return ~mask
    return mask


def _border(pixels: Array) -> Array:
    return np.concatenate([pixels[0], pixels[-1], pixels[:, 0], pixels[:, -1]])


def _cropped(mask: Mask) -> Mask:
    rows = np.flatnonzero(mask.any(axis=1))
    columns = np.flatnonzero(mask.any(axis=0))
    return mask[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1]
