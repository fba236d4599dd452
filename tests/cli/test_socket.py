"""Commands that a running server answers."""

import contextlib
import json
import os
import signal
import stat
import subprocess
import time
from pathlib import Path

import pytest

from memweave.agents.hook import read_faults
from memweave.cli import socket_client
from tests.support import SOFTWARE_NOTES, Folder, run_mem, start_mem

pytestmark = [pytest.mark.slow, pytest.mark.skipif(os.name != "posix", reason="it needs Unix sockets")]


def sockets(folder):
    prefix = socket_client.socket_prefix(socket_client.identity(), str(folder.root))
    return list(Path(socket_client.socket_folder()).glob(f"{prefix}*"))


@contextlib.contextmanager
def running(folder, command="watch", *flags):
    folder.note("memory/a.md", *SOFTWARE_NOTES, "Our door code is 4711. <!-- mem id=doorcode user=an -->")
    with start_mem("-w", folder.root, command, *flags, stdin=subprocess.PIPE) as server:
        try:
            while not (sockets(folder) and mem("-w", folder.root, "search", "cache")[2]):
                assert server.poll() is None, server.stderr.read()
                time.sleep(0.05)
            yield server
        finally:
            server.kill()
            for address in sockets(folder):
                address.unlink()


def mem(*arguments, env=None, given="", status=0, **options):
    """What a command prints, and whether a server did the work."""
    variables = {"PYTHONPROFILEIMPORTTIME": "1", "PYTHONPATH": str(Path(socket_client.__file__).parents[2])}
    process = start_mem(*arguments, env=variables | (env or {}), stdin=subprocess.PIPE, **options)
    out, err = process.communicate(given, timeout=120)
    assert process.returncode == status, err
    said = [line for line in err.splitlines() if not line.startswith("import time:")]
    return out, said, " click\n" not in err


def both_ways(*arguments, env=None, **options):
    *served, by_server = mem(*arguments, env=env, **options)
    *alone, by_server_too = mem(*arguments, env={"MEMWEAVE_NO_SERVER": "1", **(env or {})}, **options)
    assert served == alone and not by_server_too
    return served[0], by_server


@pytest.mark.usefixtures("each_backend")
def test_answers_are_the_callers_own_and_as_fresh_as_without_a_server(folder):
    with running(folder):
        inside = {"cwd": folder.root / "memory"}
        for arguments, expected in [
            (["search", "what is our cache?", "--json"], "Valkey"),
            (["search", "door code", "--user", "an"], "4711"),
            (["search", "door code", "--user", "bo"], "No results"),
            (["search", "cache", "-w", "..", "--meta", 'n={"gte":3}'], "No results"),
            (["context", "when do we deploy?"], "Tuesdays"),
        ]:
            out, by_server = both_ways(*arguments, **inside)
            assert expected in out and by_server
        out, by_server = both_ways("search", "cache", env={"MEMWEAVE_QUERY_MIN_SCORE": "0.99"}, **inside)
        assert "is 0.99" in out and by_server
        folder.note("memory/b.md", "Bánh mì is sold at the gate.")
        folder.write("memweave.toml", "[query]\nsnippet_max_chars = 12\n")
        out, _, by_server = mem("search", "banh", **inside)
        assert "Bánh mì" in out and "gate" not in out and by_server


def test_a_query_that_needs_the_second_model_is_served_too(folder):
    with running(folder):
        out, by_server = both_ways("search", "我们星期几部署？", cwd=folder.root)
        assert "Tuesdays" in out and by_server


def test_what_a_server_should_not_do_is_done_alone(folder, tmp_path):
    inner = Folder(folder.root / "inner")
    inner.note("memory/a.md", "The inner cache is Redis.")
    with running(folder, "mcp") as server:
        search = ["-w", folder.root, "search", "cache"]
        for more, options in [
            (["-w", inner.root], {}),
            (["--also", inner.root], {}),
            (["-qh"], {}),
            (["--max-results", "0"], {"status": 2}),
            (["--embedding-model", "none"], {}),
            ([], {"env": {"MEMWEAVE_DB_PATH": str(tmp_path / "other.sqlite")}}),
            ([], {"env": {"XDG_CONFIG_HOME": str(tmp_path / "elsewhere")}}),
        ]:
            assert not mem(*search, *more, **options)[2], more
        assert mem(*search)[2]
        [address] = sockets(folder)
        assert [stat.S_IMODE(path.stat().st_mode) for path in (address, address.parent)] == [0o600, 0o700]
        assert server.communicate("", timeout=60)[0] == "" and sockets(folder) == []


def test_hooks_recall_and_capture_through_the_server(folder):
    def hook(name, conversation, **more):
        event = {"hook_event_name": name, "session_id": conversation, "cwd": str(folder.root), **more}
        out, _, by_server = mem("hook", "claude", "-w", folder.root, given=json.dumps(event))
        assert by_server
        return out

    with running(folder, "serve", "--port", "0"):
        run_mem("-w", folder.root, "index")
        assert "Valkey" in hook("UserPromptSubmit", "one", prompt="Which cache holds the seat maps?")
        assert hook("Stop", "one", last_assistant_message="It is Valkey, on port 6380.") == ""
        assert hook("UserPromptSubmit", "one", prompt="Which cache holds the seat maps?") == ""
        assert "6380" in mem("-w", folder.root, "search", "port 6380")[0] and read_faults() == []


@pytest.mark.parametrize("how", ["SIGSTOP", "SIGKILL"])
def test_a_stopped_or_dead_server_causes_no_error_and_the_event_is_not_lost(folder, how):
    with running(folder) as server:
        run_mem("-w", folder.root, "index")
        server.send_signal(getattr(signal, how))
        out, said, by_server = mem("-w", folder.root, "search", "cache")
        assert "Valkey" in out and not said and not by_server
        event = {
            "hook_event_name": "UserPromptSubmit",
            "session_id": "s",
            "prompt": "Which cache has seat maps?",
        }
        assert "Valkey" in mem("hook", "claude", "-w", folder.root, given=json.dumps(event))[0]


def test_a_folder_that_others_can_enter_is_not_used(tmp_path):
    (tmp_path / "own").mkdir(0o700)
    (tmp_path / "open").mkdir()
    (tmp_path / "open").chmod(0o755)
    (tmp_path / "link").symlink_to("own")
    assert [socket_client.is_private(str(tmp_path / name)) for name in ("own", "open", "link")] == [
        True,
        False,
        False,
    ]
