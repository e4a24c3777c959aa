"""From images to outlines."""

import logging
import os
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from scipy.ndimage import gaussian_filter

from lumberyard._util.addresses import check_is_no_login
from lumberyard._util.progress import Progress, ProgressCallback
from lumberyard._util.threads import parallel_map
from lumberyard.domains.shapes.images import find_images, open_image
from lumberyard.domains.shapes.outlines import Outline, Points, signed_area
from lumberyard.domains.shapes.silhouettes import Image, Mask, measure, silhouette
from lumberyard.errors import InputError
from lumberyard.readers.files.paths import FilePath
from lumberyard.readers.read import as_paths

ImageSource = Any  # a file's path, an array of pixels, a Pillow image, or an `Outline` that was traced before
ImageSources = FilePath | Iterable[FilePath] | Mapping[str, ImageSource]

# Every shape is traced at one size, so that smoothing takes the same detail from a large copy as from a small one.
_RADIUS = 48  # pixels, like the next two
_BLUR = 0.7
_MARGIN = 4


def trace(image: ImageSource, name: str | None = None) -> Outline:
    """Return the outline of the largest shape in an image. `name` is what an error calls it."""
    if isinstance(image, Outline):
        return image
    check_is_no_login(name_of(image))
    try:
        return Outline.along(_contour(silhouette(open_image(image))))
    except InputError as error:
        raise InputError(f"Cannot trace {name or name_of(image)}: {error}") from error


def name_of(image: ImageSource) -> str:
    return os.fspath(image) if isinstance(image, str | os.PathLike) else "the image"


def trace_all(images: ImageSources, on_progress: ProgressCallback | None = None) -> dict[str, Outline]:
    """Return the outlines by name. An image without one is an error, or only a warning if it was found in a folder."""
    if isinstance(images, Mapping):
        tasks = [(str(name), image, True) for name, image in images.items()]
    elif paths := as_paths(list(images) if isinstance(images, Iterable) and not isinstance(images, str) else images):
        tasks = [(str(path), path, is_named) for path, is_named in find_images(paths).items()]
    else:
        raise InputError("Give the paths of image files or folders, or a mapping from names to images.")
    progress = Progress(len(tasks), on_progress)

    def trace_one(task: tuple[str, ImageSource, bool]) -> Outline | None:
        name, image, is_named = task
        try:
            return trace(image, name)
        except InputError as error:
            if is_named:
                raise
            logging.getLogger("lumberyard").warning("%s It was passed over.", error)
            return None
        finally:
            progress.advance(1)

    outlines = {task[0]: one for task, one in zip(tasks, parallel_map(trace_one, tasks), strict=True) if one}
    if not outlines:
        raise InputError("There is no image with a shape in it. Check the paths.")
    return outlines


def _contour(shape: Mask) -> Points:
    scale = _RADIUS / _radius_of_gyration(shape)
    height, width = (max(round(side * scale), 1) for side in shape.shape)
    resized = Image.fromarray(shape).convert("L").resize((width, height), Image.Resampling.BILINEAR)
    cover = gaussian_filter(np.pad(np.asarray(resized, np.float64), _MARGIN), _BLUR)
    contours = measure.find_contours(cover, cover.max() / 2)  # a thin stroke never reaches full cover
    return max((contour @ [-1j, 1] for contour in contours), key=lambda curve: abs(signed_area(curve)))


def _radius_of_gyration(shape: Mask) -> float:
    profiles = (np.count_nonzero(shape, axis) for axis in (0, 1))
    return float(np.sqrt(sum(np.cov(np.arange(len(one)), fweights=one, ddof=0) for one in profiles)))
