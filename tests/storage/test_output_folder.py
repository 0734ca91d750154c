"""Writing among the user's own files."""

import pytest

from plurule_spark import files
from plurule_spark.errors import UserError
from plurule_spark.storage.output_folder import OutputFolder


def write(folder, contents):
    return OutputFolder(str(folder), "export").write(contents)


def test_only_our_unchanged_files_are_replaced_or_removed(tmp_path):
    (tmp_path / "equal").write_bytes(b"1")
    write(tmp_path, dict.fromkeys(["a/kept", "a/stale", "a/edited", "equal"], b"1"))
    (tmp_path / "a/edited").write_bytes(b"mine")
    assert write(tmp_path, {"a/kept": b"2"}) == ["a/stale"]
    assert [(tmp_path / name).read_bytes() for name in ("a/kept", "a/edited", "equal")] == [b"2", b"mine", b"1"]


@pytest.mark.parametrize("name", ["file", "folder", "link", "file/inside"])
def test_anything_in_the_way_stops_all_writing(tmp_path, name):
    (tmp_path / "file").write_bytes(b"mine")
    (tmp_path / "folder").mkdir()
    (tmp_path / "link").symlink_to("unmounted")
    with pytest.raises(UserError, match="Nothing was written"):
        write(tmp_path, {"first": b"1", name: b"1"})
    assert sorted(path.name for path in tmp_path.iterdir()) == ["file", "folder", "link"]


def test_a_command_that_died_halfway_can_be_run_again(tmp_path, monkeypatch):
    write(tmp_path, {"a": b"1", "b": b"1"})
    write_bytes = files.write_bytes

    def fill_the_disk(uri, data):
        if uri.endswith("/b"):
            raise OSError("full")
        write_bytes(uri, data)

    with monkeypatch.context() as patch, pytest.raises(OSError, match="full"):
        patch.setattr(files, "write_bytes", fill_the_disk)
        write(tmp_path, {"a": b"2", "b": b"2"})
    write(tmp_path, {"a": b"3", "b": b"3"})
    assert [(tmp_path / name).read_bytes() for name in "ab"] == [b"3", b"3"]


def test_a_folder_that_is_not_local(tmp_path):
    place = f"memory://{tmp_path.name}"
    write(place, {"a/b": b"1", "a/c": b"1"})
    assert write(place, {"a/b": b"2"}) == ["a/c"] and files.read_bytes(f"{place}/a/b") == b"2"
