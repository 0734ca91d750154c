"""Images as a model gets them."""

import io

from PIL import Image, ImageOps

from plurule_spark import files
from plurule_spark.models.request import Picture

MAX_SIDE = 4096  # no model looks closer, and a server refuses a body of many megabytes
MAX_ASPECT = 199  # Qwen-VL refuses a ratio above 200


class BadImageError(Exception):
    pass


def open_picture(media: str, picture: Picture) -> Image.Image:
    """`media` is the workspace's folder of images, which are named by their hash."""
    try:
        image = ImageOps.exif_transpose(Image.open(io.BytesIO(files.read_bytes(f"{media}/{picture.sha256}"))))
        clear = image.convert("RGBA")
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        raise BadImageError(picture.name) from error
    clear.thumbnail((MAX_SIDE, MAX_SIDE))
    least = max(clear.size) // MAX_ASPECT + 1
    sheet = Image.new("RGB", (max(clear.width, least), max(clear.height, least)), "white")
    sheet.paste(clear, mask=clear)
    return sheet
