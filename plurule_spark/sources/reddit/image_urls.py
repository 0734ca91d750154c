"""Finding the URLs of a submission's images."""

import re
from typing import Any

DIRECT_LINK = re.compile(
    r"https?://(?:[^/?#]+/[^?#]*\.(?:jpe?g|png|gif|webp|bmp)(?:[?#].*)?|i\.(?:redd\.it|reddituploads\.com)/.+)", re.I
)


def get_nested(value: Any, *path: str | int) -> Any:
    """The value at a path of keys and indexes, or None if it is absent, as in old records and failed uploads."""
    for step in path:
        try:
            value = value[step]
        except (KeyError, IndexError, TypeError):
            return None
    return value


def gallery_urls(media_metadata: Any, gallery_data: Any) -> list[Any]:
    """The URL of each entry of `media_metadata` in gallery order, with None where an entry has none."""
    if not isinstance(media_metadata, dict):
        return []
    items = get_nested(gallery_data, "items")
    order = [get_nested(item, "media_id") for item in items] if items and isinstance(items, list) else media_metadata
    return [get_nested(media_metadata, key, "s", "u") or get_nested(media_metadata, key, "s", "gif") for key in order]


def image_urls(media_metadata: Any, gallery_data: Any, url: str | None, media: Any, preview: Any) -> list[str]:
    """The image URLs from the first source that has any. Give `preview` for link posts only."""
    sources = (
        gallery_urls(media_metadata, gallery_data),
        [url] if url and DIRECT_LINK.fullmatch(url) else [],
        [get_nested(media, "oembed", "thumbnail_url")]
        if get_nested(media, "oembed", "type") in ("video", None)
        else [],
        [get_nested(preview, "images", 0, "source", "url")],
    )
    for source in sources:
        # These URLs are signed, and html.unescape would turn `&copy=` into a copyright sign.
        if urls := [link.replace("&amp;", "&") for link in source if link and isinstance(link, str)]:
            return urls
    return []
