import os
import threading

import pytest

from tests.servers import failure, scripted_server
from tests.support import SOFTWARE_NOTES, run_mem


@pytest.fixture
def hub():
    with scripted_server() as server:
        server.page = lambda path: failure(503, "down")
        yield server


@pytest.fixture
def search(folder, hub, tmp_path, monkeypatch):
    """Searches in a new process that has no model yet, and returns its warnings."""
    folder.note("MEMORY.md", *SOFTWARE_NOTES)
    monkeypatch.delenv("HF_HUB_ETAG_TIMEOUT", raising=False)
    fresh = {"HF_HUB_CACHE": str(tmp_path / "hub"), "XDG_CACHE_HOME": str(tmp_path / "cache")}

    def run(**variables):
        env = fresh | {"HF_ENDPOINT": hub.address} | variables
        out, err = run_mem("-w", folder.root, "search", "Valkey", env=env)
        assert "Valkey" in out and "cannot download" in err
        return err

    return run


def attempts(hub):
    return sum("/resolve/" in path for path in hub.fetched)


def test_failed_download_is_tried_once_and_remembered(hub, search, tmp_path):
    search()
    warning = search()
    [record] = (tmp_path / "cache/memweave/failed-downloads").iterdir()
    assert attempts(hub) == 1 and "503" in warning and f"delete {record}" in warning

    os.utime(record, (0, record.stat().st_mtime - 600))
    search()
    assert attempts(hub) == 2
    record.unlink()
    search()
    assert attempts(hub) == 3
    search(HF_ENDPOINT=f"{hub.address}/mirror")
    assert attempts(hub) == 4


@pytest.mark.slow
def test_hub_that_never_answers_gets_one_request(hub, search):
    ended = threading.Event()
    hub.page = lambda path: failure(404, str("/resolve/" in path and ended.wait()))
    try:
        assert "timed out" in search() and attempts(hub) == 1
    finally:
        ended.set()


def test_cache_that_cannot_be_written_only_loses_the_pause(search, tmp_path):
    (tmp_path / "cache").write_text("a file is in the way")
    assert "next attempt" not in search()
