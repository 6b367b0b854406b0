"""Reading of an image as a sample: each pixel is a point, and its brightness is the label (chapter 11)."""

import io
import warnings
from collections.abc import Sequence
from math import ceil, isfinite, sqrt
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from designfold._numerics import Bools, Floats
from designfold.files import Column, InputError
from designfold.files.text import read_bytes
from designfold.regions.conditions import Input
from designfold.regions.samples import Sample

if TYPE_CHECKING:
    from PIL.Image import Image

IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".bmp", ".gif", ".tif", ".tiff", ".webp", ".pbm", ".pgm", ".ppm")
_PILLOW_FORMATS = ("PNG", "JPEG", "BMP", "GIF", "TIFF", "WEBP", "PPM")
_MAX_PIXEL_COUNT = 50_000_000
_MAX_POINT_COUNT = 90_000  # a larger image is downsampled to about this many pixels
_DARK_BACKGROUND_FRACTION = 0.75  # of the border pixels, from which the background counts as dark


def read_image(
    path: str | Path,
    *,
    x_range: tuple[float, float] | None = None,
    y_range: tuple[float, float] | None = None,
    names: Sequence[str] = ("x", "y"),
    passing: str | None = None,
    invert: bool = False,
) -> Sample:
    """Read an image that shows a region in two shades.

    Parameters
    ----------
    path : str or Path
        A PNG, JPEG, BMP, GIF, TIFF, WebP or Netpbm file.
    x_range, y_range : pair of float, optional
        The coordinates of the left and right edges, and of the bottom and top edges. If both are omitted, the longer
        side runs from 0 to 1. An omitted range starts at 0 and keeps the aspect ratio.
    names : pair of str
        The names of the axes, which may state units, as in "T [K]".
    passing : {"dark", "light"}, optional
        The shade that passes. By default "dark", unless the background is dark.
    invert : bool
        Whether the other shade passes instead.

    Returns
    -------
    Sample
        One point for each pixel centre, after downsampling to about 90,000 pixels at most.

    Raises
    ------
    InputError
        If the file is not a readable image, is too large or has one shade only, or an argument is invalid.

    Examples
    --------
    >>> from PIL import Image
    >>> pixels = np.full((10, 10), 255, np.uint8)
    >>> pixels[2:6, 2:7] = 0
    >>> Image.fromarray(pixels).save("rectangle.png")
    >>> sample = read_image("rectangle.png", x_range=(0, 10))
    >>> sample.points.shape, int(sample.passed.sum())
    ((100, 2), 20)
    """
    if passing not in (None, "dark", "light"):
        raise InputError(f'{path}: no shade is called "{passing}". Give --pass dark or --pass light.')
    brightness, (width, height) = _load_brightness(Path(path))
    is_dark = _binarize_image(brightness, str(path))
    border = np.concatenate([is_dark[0], is_dark[-1], is_dark[:, 0], is_dark[:, -1]])
    dark_passes = (passing == "dark" if passing else border.mean() < _DARK_BACKGROUND_FRACTION) != invert
    ranges = _resolve_ranges(x_range, y_range, width / height)
    columns = [Column.from_header(name) for name in names]
    if len({column.name for column in columns} - {""}) != 2:
        raise InputError("the axes need two different names. Check --x-name and --y-name.")
    inputs = tuple(
        Input(column.name, column.unit, min(limits), max(limits))
        for column, limits in zip(columns, ranges, strict=True)
    )
    pixel_centres = [
        start + (stop - start) * (np.arange(pixel_count) + 0.5) / pixel_count
        for (start, stop), pixel_count in zip(ranges, is_dark.shape[::-1], strict=True)
    ]
    points = np.column_stack([coordinates.ravel() for coordinates in np.meshgrid(*pixel_centres)])
    passed = is_dark[::-1].ravel() == dark_passes  # the bottom row first, as in `points`
    rule = f"The {'dark' if dark_passes else 'light'} pixels pass; --invert takes the others."
    return Sample(str(path), inputs, points, passed, rule, tuple(names), is_image=True)


def _load_brightness(path: Path) -> tuple[Floats, tuple[int, int]]:
    """Return the downsampled brightness of `path`, top row first, and its full (width, height) after EXIF rotation."""
    from PIL import Image, ImageOps

    content = io.BytesIO(read_bytes(path))
    size_error = InputError(f"{path}: the picture has more than {_MAX_PIXEL_COUNT:,} pixels. Scale it down.")
    try:
        with warnings.catch_warnings(action="ignore"), Image.open(content, formats=_PILLOW_FORMATS) as original:
            if original.width * original.height > _MAX_PIXEL_COUNT:
                raise size_error
            image = _convert_to_greyscale(ImageOps.exif_transpose(original))
    except Image.DecompressionBombError as error:
        raise size_error from error
    except InputError:
        raise
    except (OSError, SyntaxError, ValueError) as error:
        raise InputError(f"{path}: it cannot be read as a picture. Save it as PNG, JPEG or TIFF.") from error
    factor = max(1.0, sqrt(image.width * image.height / _MAX_POINT_COUNT))
    downsampled = image.resize((ceil(image.width / factor), ceil(image.height / factor)), Image.Resampling.BOX)
    return np.asarray(downsampled, float), image.size


def _convert_to_greyscale(image: "Image") -> "Image":
    """Convert `image` to one float channel. Transparent pixels become white, or black if the opaque ones are light."""
    from PIL import Image

    if image.mode.startswith(("I", "F")):  # more than 8 bits, which other conversions would clip
        return Image.fromarray(np.asarray(image, np.float32))
    if not image.has_transparency_data:
        return image.convert("RGB").convert("F")
    grey, alpha = image.convert("RGBA").convert("LA").split()
    opaque_values = np.asarray(grey)[np.asarray(alpha) > alpha.getextrema()[1] / 2]  # type: ignore[operator]
    background = 0 if opaque_values.size and np.quantile(opaque_values, 0.01) > 127 else 255
    return Image.composite(grey, Image.new("L", image.size, background), alpha).convert("F")


def _binarize_image(brightness: Floats, source: str) -> Bools:
    """Return which pixels of `brightness` are below the isodata threshold, midway between the two classes' means."""
    if not np.isfinite(brightness).all() or np.ptp(brightness) <= 0.02 * np.abs(brightness).max():
        raise InputError(f"{source}: the picture has one shade only. Draw the region dark on light, or light on dark.")
    is_dark = brightness < (brightness.min() + brightness.max()) / 2
    for _ in range(20):
        is_dark = brightness < (brightness[is_dark].mean() + brightness[~is_dark].mean()) / 2
    return is_dark


def _validate_range(axis: str, start: float, stop: float) -> None:
    if not (isfinite(stop - start) and start != stop):
        raise InputError(f"--{axis}-range: {start:g} to {stop:g} is no range. Give two different numbers.")


def _resolve_ranges(
    x_range: tuple[float, float] | None, y_range: tuple[float, float] | None, aspect_ratio: float
) -> list[tuple[float, float]]:
    """Validate `x_range` and `y_range`, and derive any that is omitted from `aspect_ratio`, width over height."""
    if x_range:
        _validate_range("x", x_range[0], x_range[1])
    if y_range:
        _validate_range("y", y_range[0], y_range[1])
    x_range = x_range or (0.0, abs(y_range[1] - y_range[0]) * aspect_ratio if y_range else min(1.0, aspect_ratio))
    return [x_range, y_range or (0.0, abs(x_range[1] - x_range[0]) / aspect_ratio)]
