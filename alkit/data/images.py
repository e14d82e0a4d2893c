"""Decoding image files as a viewer would show them."""

import math
import warnings
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps, UnidentifiedImageError

MAX_PIXELS = 80_000_000
FORMATS = ("JPEG", "PNG", "WEBP", "TIFF", "BMP", "GIF", "PPM")
SUFFIXES = {".jpg", ".jpeg", ".jfif", ".png", ".webp", ".tif", ".tiff", ".bmp", ".gif", ".ppm", ".pgm"}

warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)  # MAX_PIXELS is stricter.
warnings.filterwarnings("ignore", message=".*EXIF data", category=UserWarning)


class BadImage(Exception):
    """Says why a file cannot be used."""


def open_image(path: Path, side: int | None = None) -> Image.Image:
    """The image upright and in RGB. With `side`, a JPEG may come smaller, but not below that side."""
    too_large = f"more than the limit of {MAX_PIXELS:,} pixels"
    try:
        if not path.stat().st_size:
            raise BadImage("empty file")
        with Image.open(path, formats=FORMATS) as image:
            if image.width * image.height > MAX_PIXELS:
                raise BadImage(too_large)
            if side:
                image.draft(None, (side, side))
            image.load()
            return _rgb(ImageOps.exif_transpose(image))
    except Image.DecompressionBombError:
        raise BadImage(too_large) from None
    except UnidentifiedImageError:
        raise BadImage("not an image") from None
    except (OSError, SyntaxError, ValueError, EOFError) as error:
        raise BadImage(getattr(error, "strerror", None) or f"damaged ({error})") from error


def _rgb(image: Image.Image) -> Image.Image:
    if image.mode.startswith("I") or image.mode == "F":  # Pillow's own conversion clips these at 255.
        values = np.nan_to_num(np.asarray(image, dtype=np.float32))
        white = max(1.0 if image.mode == "F" else 65535.0, float(values.max()))
        image = Image.fromarray((values.clip(0) * (255 / white)).round().astype(np.uint8))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image.convert("RGB")


def square(image: Image.Image, side: int, resample: str) -> NDArray[np.uint8]:
    """The central square at `side` pixels, as [side, side, channels]."""
    if image.size != (side, side):
        image = ImageOps.fit(image, (side, side), Image.Resampling[resample.upper()])
    return np.asarray(image).reshape(side, side, -1)


def contact_sheet(images: NDArray[np.uint8], columns: int = 16) -> Image.Image:
    """Images [N, side, side, channels] as one grid."""
    side = images.shape[1] + 2
    columns = min(columns, len(images))
    sheet = Image.new("RGB", (columns * side, math.ceil(len(images) / columns) * side), "white")
    for number, pixels in enumerate(images):
        tile = Image.fromarray(pixels[..., 0] if pixels.shape[-1] == 1 else pixels)
        sheet.paste(tile, (number % columns * side + 1, number // columns * side + 1))
    return sheet
