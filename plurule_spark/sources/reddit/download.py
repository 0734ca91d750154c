"""Downloading images from untrusted URLs, with limits on size, time and destination."""

import io
import ipaddress
import re
import socket
import threading
import time
import urllib.request
from dataclasses import dataclass, field
from typing import Literal

import httpx
from PIL import Image

from plurule_spark import __version__
from plurule_spark.settings import Images

FORMATS = ("JPEG", "PNG", "GIF", "WEBP", "BMP")
# i.redd.it answers with a page unless only images are accepted.
HEADERS = {"Accept": "image/*", "Accept-Encoding": "identity", "User-Agent": f"plurule-spark/{__version__}"}
MAX_REDIRECTS = 8
ATTEMPTS = 3
# imgur always answers a data centre with 429, so a host that keeps failing is skipped.
FAILURES_BEFORE_GIVING_UP = 12
# A 403 is as likely to be a block on this machine as a lost image.
TEMPORARY_STATUSES = (401, 403, 408, 425, 429)
# The details of `gone` that are final. Others, such as a page in place of the image, may be a temporary block.
CERTAINLY_GONE = re.compile(r"HTTP 404|HTTP 410|imgur's placeholder|larger than|more than|not a web address")
NAT64 = ipaddress.ip_network("64:ff9b::/96")


class UnavailableError(Exception):
    """An image is gone or may be available later. `pause` is the seconds to wait before a retry."""

    def __init__(self, status: Literal["gone", "try_later"], detail: str, pause: float = 0.5) -> None:
        super().__init__(detail)
        self.status, self.pause = status, pause


class NotTriedError(UnavailableError):
    """No request was made, because the host keeps failing."""


def check_image(data: bytes, limits: Images) -> str:
    """Check that bytes decode as an image within the limits, and return its file extension."""
    if len(data) > limits.max_mb * 10**6:
        raise UnavailableError("gone", f"larger than {limits.max_mb} MB")
    try:
        with Image.open(io.BytesIO(data), formats=FORMATS) as image:
            if image.width * image.height > limits.max_megapixels * 10**6:
                raise UnavailableError("gone", f"more than {limits.max_megapixels} megapixels")
            image.load()
            return {"JPEG": "jpg", "MPO": "jpg"}.get(image.format or "", (image.format or "").lower())
    except (OSError, ValueError, SyntaxError, EOFError, Image.DecompressionBombError):
        raise UnavailableError("gone", "not a whole JPEG, PNG, GIF, WebP or BMP") from None


def is_public(address: str) -> bool:
    """Whether an IP address is public. An IPv6 address that wraps an IPv4 one is judged by the latter."""
    parsed = ipaddress.ip_address(address)
    if isinstance(parsed, ipaddress.IPv6Address):
        inner = ipaddress.IPv4Address(int(parsed) & 0xFFFFFFFF) if parsed in NAT64 else None
        parsed = parsed.ipv4_mapped or parsed.sixtofour or inner or parsed
    return parsed.is_global and not parsed.is_multicast


@dataclass
class Host:
    """One host's client, its limit on concurrent requests, and its count of consecutive failures."""

    client: httpx.Client  # its own, so that a connection checked for one name never serves another
    connections: threading.Semaphore
    failures: int = 0


@dataclass
class Downloader:
    """A thread-safe downloader that limits and retries requests host by host."""

    limits: Images
    hosts: dict[str, Host] = field(default_factory=dict)
    lock: threading.Lock = field(default_factory=threading.Lock)

    def close(self) -> None:
        for host in self.hosts.values():
            host.client.close()

    def host(self, name: str) -> Host:
        with self.lock:
            if name not in self.hosts:
                client = httpx.Client(headers=HEADERS, timeout=self.limits.timeout_seconds)
                self.hosts[name] = Host(client, threading.Semaphore(self.limits.per_host))
            return self.hosts[name]

    def fetch(self, address: str) -> bytes:
        """Download a URL, following redirects. Raise UnavailableError if it fails."""
        try:
            url = httpx.URL(address)
            for _ in range(MAX_REDIRECTS + 1):
                if url.scheme not in ("http", "https") or not url.host:
                    raise UnavailableError("gone", "not a web address")
                if url.path.endswith("/removed.png"):
                    raise UnavailableError("gone", "imgur's placeholder for a deleted image")
                result = self.get_with_retries(url.copy_with(userinfo=b""))
                if isinstance(result, bytes):
                    return result
                url = url.join(result)
        except (httpx.InvalidURL, ValueError, OverflowError):
            raise UnavailableError("gone", "not a web address") from None
        raise UnavailableError("gone", "too many redirects")

    def get_with_retries(self, url: httpx.URL) -> bytes | str:
        """Call `get`, and retry temporary failures unless the host keeps failing."""
        host = self.host(url.netloc.decode())
        failure: UnavailableError = NotTriedError("try_later", f"{url.host} keeps failing", 0)
        with host.connections:
            attempts = ATTEMPTS if host.failures < FAILURES_BEFORE_GIVING_UP else 0
            for attempt in range(attempts):
                time.sleep(failure.pause * attempt)
                try:
                    result = self.get(host.client, url)
                except (httpx.HTTPError, OSError) as error:
                    failure = UnavailableError("try_later", str(error) or type(error).__name__)
                except UnavailableError as error:
                    if error.status == "gone":
                        raise
                    failure = error
                else:
                    host.failures = 0
                    return result
            host.failures += 1
        raise failure

    def checked_address(self, url: httpx.URL) -> httpx.URL:
        """Refuse a private address. Return the URL with the checked IP, since DNS can change."""
        if self.limits.allow_private_addresses:
            return url
        found = socket.getaddrinfo(url.raw_host.decode(), None, type=socket.SOCK_STREAM)
        addresses = [str(entry[4][0]) for entry in sorted(found, key=lambda entry: entry[0] != socket.AF_INET)]
        if not all(map(is_public, addresses)):
            raise UnavailableError("gone", "a private address (images.allow_private_addresses)")
        # A proxy needs the name, and does its own resolving.
        return url if {url.scheme, "all"} & urllib.request.getproxies().keys() else url.copy_with(host=addresses[0])

    def get(self, client: httpx.Client, url: httpx.URL) -> bytes | str:
        """Make one request. Return the body as bytes, or a redirect's target as a string."""
        deadline = time.monotonic() + self.limits.timeout_seconds
        named = {"headers": {"Host": url.netloc.decode()}, "extensions": {"sni_hostname": url.raw_host.decode()}}
        with client.stream("GET", self.checked_address(url), **named) as response:  # type: ignore[arg-type]
            status = response.status_code
            if response.has_redirect_location:
                return response.headers["location"]
            if status in TEMPORARY_STATUSES or status >= 500:
                wait = response.headers.get("retry-after", "")
                raise UnavailableError("try_later", f"HTTP {status}", min(10, int(wait)) if wait.isdecimal() else 0.5)
            if status != 200:
                raise UnavailableError("gone", f"HTTP {status}")
            body = bytearray()
            for chunk in response.iter_raw():
                body += chunk
                if len(body) > self.limits.max_mb * 10**6:
                    break  # check_image refuses it
                if time.monotonic() > deadline:
                    raise UnavailableError("try_later", "too slow (images.timeout_seconds)")
            return bytes(body)
