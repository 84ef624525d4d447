"""Pixels from Pillow."""

import io

from PIL import Image


def rgb_pixels(image: Image.Image) -> memoryview:
    """As [height, width, 3]. 16-bit grey is scaled, where Pillow would clip it."""
    if image.mode.startswith("I"):
        image = image.convert("I").point(lambda level: level / 256)
    return memoryview(image.convert("RGB").tobytes()).cast("B", (image.height, image.width, 3))


def decode(data: bytes) -> memoryview | None:
    """Reads the formats that the wheel's libvips lacks."""
    try:
        return rgb_pixels(Image.open(io.BytesIO(data), formats=["BMP", "PPM"]))
    except (OSError, ValueError, Image.DecompressionBombError):
        return None
