import sys
import zipfile
from importlib import import_module
from zipimport import zipimporter

from plurule_spark.spark.tasks import forget_archives


def test_a_package_in_a_forgotten_archive_can_still_be_imported(monkeypatch, tmp_path):
    with zipfile.ZipFile(tmp_path / "shipped.zip", "w") as archive:
        archive.writestr("shipped/__init__.py", "")
        archive.writestr("shipped/later.py", "VALUE = 7")
    monkeypatch.syspath_prepend(archive.filename)
    import_module("shipped")
    assert isinstance(sys.path_importer_cache[archive.filename], zipimporter)
    forget_archives()
    assert archive.filename not in sys.path_importer_cache
    assert import_module("shipped.later").VALUE == 7
