"""Finding image files, and opening images as they are shown."""

import logging
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from lumberyard._util.extras import import_extra
from lumberyard.domains.shapes.silhouettes import WORKING_SIDE, Image, in_eight_bits
from lumberyard.errors import InputError
from lumberyard.readers.files.paths import FilePath

ImageOps = import_extra("PIL.ImageOps", "shapes")

_FORMATS = ("PNG", "JPEG", "GIF", "TIFF", "BMP", "WEBP", "PPM")
_SUFFIXES = (".png", ".jpg", ".jpeg", ".jfif", ".gif", ".tif", ".tiff", ".bmp", ".webp", ".pbm", ".pgm", ".ppm")
_KINDS = "PNG, JPEG, GIF, TIFF, BMP, WebP or Netpbm"
_BANDS = ((), (1,), (2,), (3,), (4,))  # what an array's shape may have after its rows and columns


def find_images(given: Iterable[FilePath]) -> dict[Path, bool]:
    """Return each image file once, and whether the user named it or it was only found in a folder."""
    paths = []
    named = set()
    for path in map(Path, given):
        if path.is_dir():
            paths += _images_in(path)
        else:
            paths.append(path)
            named.add(os.path.realpath(path))
    first_paths: dict[str, Path] = {}
    for path in paths:
        first_paths.setdefault(os.path.realpath(path), path)
    return {path: real in named for real, path in first_paths.items()}


def _images_in(folder: Path) -> list[Path]:
    """Return the image files at any depth. Only a leading dot hides one: cameras begin names with an underscore."""
    files = sorted(one for one in folder.rglob("*") if "/." not in f"/{one.relative_to(folder)}" and one.is_file())
    if others := [one for one in files if one.suffix.lower() not in _SUFFIXES]:
        rest = f" and {len(others) - 1:,} more" if len(others) > 1 else ""
        logging.getLogger("lumberyard").info("Passed over %s%s: not %s.", others[0], rest, _KINDS)
    return [one for one in files if one.suffix.lower() in _SUFFIXES]


def open_image(image: Any) -> Any:
    """Return a file, an array or a Pillow image as a Pillow image that is the right way up."""
    if not isinstance(image, str | os.PathLike | Image.Image):
        return _from_pixels(image)
    try:
        if isinstance(image, Image.Image):
            return ImageOps.exif_transpose(image)
        # Given a path, Pillow maps a plain TIFF into memory, and scrambles one whose EXIF turns it on its side.
        with Path(image).open("rb") as file, Image.open(file, formats=_FORMATS) as opened:
            opened.draft(None, (WORKING_SIDE // 2, WORKING_SIDE // 2))  # a large JPEG is quicker to decode smaller
            return ImageOps.exif_transpose(opened)
    except Image.UnidentifiedImageError as error:
        raise InputError(f"it is not a whole {_KINDS} image. Save it as one.") from error
    except Image.DecompressionBombError as error:
        raise InputError(f"it has over {2 * Image.MAX_IMAGE_PIXELS:,} pixels. Save it smaller.") from error
    except MemoryError:
        raise
    except Exception as error:  # each of Pillow's decoders has its own
        cause = getattr(error, "strerror", None) or error
        raise InputError(f"it cannot be read: {cause}. Check the path, and that the file is whole.") from error


def _from_pixels(given: ArrayLike) -> Any:
    mistake = InputError("it is no picture. Give a file's path, or numbers in rows and columns, up to 4 to a pixel.")
    try:
        pixels = np.asarray(given)
    except ValueError as error:
        raise mistake from error
    if pixels.dtype.kind not in "biuf" or not pixels.size or pixels.ndim < 2 or pixels.shape[2:] not in _BANDS:
        raise mistake
    pixels = pixels[..., 0] if pixels.shape[2:] == (1,) else pixels
    return Image.fromarray(pixels) if pixels.dtype == np.uint8 else in_eight_bits(pixels)
