"""Image sources and downloads. Every address here is a server of the test's own, on loopback."""

import io
import json
import threading
import time
from types import SimpleNamespace

import pytest
from PIL import Image

from plurule_spark import config
from plurule_spark.dataset import images as media
from plurule_spark.dataset.images import ImageStore, Post, forget_failures, gather_images
from plurule_spark.demo.sample import draw
from plurule_spark.models.pictures import open_picture
from plurule_spark.sources.reddit import download
from plurule_spark.sources.reddit.image_urls import image_urls
from plurule_spark.storage.workspace import Workspace
from tests.helpers import json_lines
from tests.servers import serving

PNG = draw("loaf")


def encoded(size, form):
    Image.new("L", size).save(stream := io.BytesIO(), form)
    return stream.getvalue()


def fetch(folder, urls, *settings):
    limits = config.load(None, ["images.allow_private_addresses=true", *settings]).images
    return gather_images(ImageStore.of(Workspace(folder)), limits, [Post("p1", "garden", urls)])["p1"]


def test_the_order_of_sources():
    metadata = {"a": {"s": {"u": "u?x=1&amp;copy=2"}}, "b": {"s": {"gif": "g"}}, "c": {"status": "failed"}}
    order = {"items": [{"media_id": name} for name in "cba"]}
    video, preview = {"oembed": {"type": "video", "thumbnail_url": "t"}}, {"images": [{"source": {"url": "p"}}]}
    direct, page = "https://x.example/a.JPG?1", "https://x.example/a.html"
    assert image_urls(metadata, order, direct, video, preview) == ["g", "u?x=1&copy=2"]
    assert image_urls(metadata, None, None, None, None) == ["u?x=1&copy=2", "g"]
    assert image_urls({"c": metadata["c"]}, None, direct, video, preview) == [direct]
    assert image_urls(None, None, page, video, preview) == ["t"]
    assert image_urls(None, None, page, None, preview) == ["p"]
    assert image_urls("odd", [], None, 3, {"images": []}) == []


def test_gone_and_try_later_differ_and_only_the_second_is_tried_again(tmp_path):
    replies = {
        "/ok": PNG,
        "/moved": (302, b"", {"location": "/ok"}),
        "/404": (404, b""),
        "/deleted": (302, b"", {"location": "/removed.png"}),
        "/file": (302, b"", {"location": "file:///x.png"}),
        "/heavy": PNG + bytes(2 * 10**6),
        "/vast": encoded((2000, 2000), "PNG"),
        "/busy": (429, b"", {"retry-after": "0"}),
        "/down": (503, b""),
        "/short": (200, PNG[:50], {"content-length": len(PNG)}),
    }
    caps = ["images.max_mb=1", "images.max_megapixels=1"]
    with serving(lambda request: replies[request.path]) as server:
        urls = [server.url + path for path in replies]
        results = fetch(tmp_path, urls, *caps)
        assert [result.status for result in results] == ["ok"] * 2 + ["gone"] * 5 + ["try_later"] * 3
        assert (results[1].name, (tmp_path / "media" / results[1].sha256).read_bytes()) == ("p1_2.png", PNG)
        assert server.seen[0].headers["accept"] == "image/*"
        server.seen.clear()
        replies |= dict.fromkeys(["/busy", "/down", "/short"], PNG)
        assert [result.status for result in fetch(tmp_path, urls, *caps)][-4:] == ["gone", "ok", "ok", "ok"]
        assert sorted(request.path for request in server.seen) == ["/busy", "/down", "/short"]


@pytest.mark.parametrize(
    "oddity",
    [b"<html>", b"", PNG[:99], encoded((9, 9), "TIFF"), (302, b"", {"location": "/a"}), (400, b""), (451, b"")],
    ids=["page", "empty", "half", "tiff", "loop", "400", "451"],
)
def test_an_odd_answer_is_not_gone_for_good(tmp_path, oddity):
    replies = [oddity]
    with serving(lambda _: replies[-1]) as server:
        assert fetch(tmp_path, [f"{server.url}/a"])[0].status == "try_later"
        replies.append(PNG)
        assert fetch(tmp_path, [f"{server.url}/a"])[0].status == "ok"


def test_a_link_that_is_a_page_for_a_week_is_given_up(tmp_path, monkeypatch):
    with serving(lambda _: b"<html>") as server:

        def status_on(day):
            monkeypatch.setattr(media, "time", SimpleNamespace(time=lambda: 86400 * day))
            return fetch(tmp_path, [server.url])[0].status

        assert [status_on(day) for day in (1, 1, 1, 7, 8, 9)] == ["try_later"] * 4 + ["gone"] * 2
        assert len(server.seen) == 5


def test_a_page_in_a_journal_of_format_1_is_asked_for_again(tmp_path):
    with serving(lambda _: (404, b"")) as server:
        urls = [f"{server.url}/lost", f"{server.url}/page"]
        fetch(tmp_path, urls)
        (journal,) = (tmp_path / "_plurule/journal/images").iterdir()
        caps = json.loads(journal.read_text().splitlines()[0])["caps"]
        details = zip(urls, ["HTTP 404", "not a whole JPEG, PNG, GIF, WebP or BMP"], strict=True)
        lines = [{"result": {"source": url, "status": "gone", "detail": why}, "caps": caps} for url, why in details]
        journal.write_bytes(json_lines(lines))
        server.seen.clear()
        fetch(tmp_path, urls)
        assert [request.path for request in server.seen] == ["/page"]


def test_forgetting_failures_keeps_the_images_that_are_had(tmp_path):
    replies = {"/first": PNG, "/second": (404, b"")}
    with serving(lambda request: replies[request.path]) as server:
        urls = [server.url + path for path in replies]
        assert [result.status for result in fetch(tmp_path, urls)] == ["ok", "gone"]
        replies |= {"/first": (404, b""), "/second": PNG}
        forget_failures(ImageStore.of(Workspace(tmp_path)))
        assert [result.status for result in fetch(tmp_path, urls)] == ["ok", "ok"]
        assert len(server.seen) == 3


def test_a_private_address_is_refused_by_default_and_behind_a_redirect(tmp_path, monkeypatch):
    default = "images.allow_private_addresses=false"
    with serving(lambda request: (302, b"", {"location": "/inside"})) as server:
        urls = [f"{server.url}/a", server.url.replace("127.0.0.1", "localhost")]
        assert all("private address" in result.detail for result in fetch(tmp_path, urls, default))
        assert server.seen == []
        verdicts = iter([True, False])  # the server passes for a public one once
        monkeypatch.setattr(download, "is_public", lambda _: next(verdicts))
        assert "private address" in fetch(tmp_path, [f"{server.url}/outside"], default)[0].detail
        assert [request.path for request in server.seen] == ["/outside"]


def test_downloads_run_side_by_side_up_to_the_limit(tmp_path):
    together, active, most = threading.Barrier(3), [], []

    def script(_):
        active.append(1)
        together.wait(20)
        most.append(len(active))
        time.sleep(0.05)
        active.pop()
        return PNG

    with serving(script) as server:
        results = fetch(tmp_path, [f"{server.url}/{number}" for number in range(9)], "images.per_host=3")
    assert ({result.status for result in results}, max(most)) == ({"ok"}, 3)


@pytest.mark.parametrize(("offered", "statuses"), [(2, ["ok", "ok"]), (3, ["ok", "ok", "gone"])])
def test_a_folder_in_the_authors_layout(tmp_path, offered, statuses):
    (folder := tmp_path / "images/Garden").mkdir(parents=True)
    for name in ("p1_gallery_10.jpg", "p1_gallery_2.jpg", "p11_direct.jpg"):
        (folder / name).write_bytes(encoded((1000, 2), "JPEG"))
    results = fetch(tmp_path / "w", ["unused"] * offered, f"images.folder={folder.parent}")
    assert [result.status for result in results] == statuses
    assert [result.name for result in results[:2]] == ["p1_gallery_2.jpg", "p1_gallery_10.jpg"]
    shown = open_picture(str(tmp_path / "w/media"), results[0].picture)
    assert shown.width / shown.height < 200


def test_images_that_always_fail_do_not_starve_the_others_of_their_host(tmp_path, monkeypatch):
    monkeypatch.setattr(download, "FAILURES_BEFORE_GIVING_UP", 1)
    monkeypatch.setattr(download, "ATTEMPTS", 1)
    monkeypatch.setattr("plurule_spark.dataset.images.THREADS", 1)
    with serving(lambda request: PNG if request.path == "/b" else (403, b"")) as server:
        urls = [f"{server.url}/a", f"{server.url}/b"]
        assert [fetch(tmp_path, urls)[1].status for _ in range(2)] == ["try_later", "ok"]
