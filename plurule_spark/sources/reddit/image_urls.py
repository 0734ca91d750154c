"""Where a submission's images are."""

import re
from typing import Any

DIRECT_LINK = re.compile(
    r"https?://(?:[^/?#]+/[^?#]*\.(?:jpe?g|png|gif|webp|bmp)(?:[?#].*)?|i\.(?:redd\.it|reddituploads\.com)/.+)", re.I
)


def dig(value: Any, *path: str | int) -> Any:
    """None where a record lacks that shape, as old and failed ones do."""
    for step in path:
        try:
            value = value[step]
        except (KeyError, IndexError, TypeError):
            return None
    return value


def gallery_urls(media_metadata: Any, gallery_data: Any) -> list[Any]:
    if not isinstance(media_metadata, dict):
        return []
    items = dig(gallery_data, "items")
    order = [dig(item, "media_id") for item in items] if items and isinstance(items, list) else media_metadata
    return [dig(media_metadata, key, "s", "u") or dig(media_metadata, key, "s", "gif") for key in order]


def image_urls(media_metadata: Any, gallery_data: Any, url: str | None, media: Any, preview: Any) -> list[str]:
    """The first source that offers any. `preview` is given for link posts only."""
    sources = (
        gallery_urls(media_metadata, gallery_data),
        [url] if url and DIRECT_LINK.fullmatch(url) else [],
        [dig(media, "oembed", "thumbnail_url")] if dig(media, "oembed", "type") in ("video", None) else [],
        [dig(preview, "images", 0, "source", "url")],
    )
    for source in sources:
        # These URLs are signed, and html.unescape would turn `&copy=` into a copyright sign.
        if urls := [link.replace("&amp;", "&") for link in source if link and isinstance(link, str)]:
            return urls
    return []
