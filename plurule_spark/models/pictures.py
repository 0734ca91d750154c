"""Images as a model gets them."""

import io
from collections.abc import Callable, Sequence
from typing import Any

from PIL import Image, ImageOps

from plurule_spark import files
from plurule_spark.schema.instance import Picture

MAX_SIDE = 4096  # no model looks closer, and a server refuses a body of many megabytes
SMALLER_SIDES = (3584, 3072, 2560, 2048, 1536, 1024, 768, 512, 256)
MAX_ASPECT = 199  # Qwen-VL refuses a ratio above 200


class BadImageError(Exception):
    """An image that is missing, or that cannot be decoded or shown to the model."""


def open_picture(media: str, picture: Picture, side: int = MAX_SIDE) -> Image.Image:
    """Open a picture from the folder `media`: upright, on white, and at most `side` pixels long."""
    try:
        image = ImageOps.exif_transpose(Image.open(io.BytesIO(files.read_bytes(f"{media}/{picture.sha256}"))))
        rgba = image.convert("RGBA")
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        raise BadImageError(picture.name) from error
    rgba.thumbnail((side, side))
    shortest_side = max(rgba.size) // MAX_ASPECT + 1
    canvas = Image.new("RGB", (max(rgba.width, shortest_side), max(rgba.height, shortest_side)), "white")
    canvas.paste(rgba, mask=rgba)
    return canvas


def fit_pictures(
    media: str, pictures: Sequence[Picture], encode: Callable[[list[Image.Image]], tuple[list[int], Any]], limit: int
) -> tuple[list[int], Any]:
    """Encode the pictures at the largest size whose prompt has at most `limit` tokens, or else at the shortest.

    `encode` returns the prompt's tokens, and whatever else its caller needs.
    """
    images = [open_picture(media, picture) for picture in pictures]
    largest, best = max((max(image.size) for image in images), default=0), encode(images)
    for side in SMALLER_SIDES:
        if len(best[0]) > limit and side < largest:
            smaller = encode([open_picture(media, picture, side) for picture in pictures])
            if len(smaller[0]) < len(best[0]):
                best = smaller
    return best
