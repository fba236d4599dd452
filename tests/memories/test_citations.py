import os

import pytest
from hypothesis import given
from hypothesis import strategies as st

from memweave import ConfigError
from memweave.integrations.tools import MemoryTools
from memweave.workspace.citations import cite, is_stale
from tests.support import Folder, run_cli

CODE = "import time\n\n\ndef retry():\n    time.sleep(60)  # é\n\n\nLIMIT = 3\n"
FACT = "Retries wait for a minute."


@pytest.fixture
def code(folder):
    return folder.write("src/re,try 1%.py", CODE)


@pytest.mark.parametrize(
    ("new", "stale"),
    [
        (f"# licence\n\n{CODE}", False),
        (CODE.replace("LIMIT = 3", "LIMIT = 4"), False),
        (CODE.replace("\n", "  \r\n").encode("utf-16"), False),
        ("class Client:\n    def retry():\n        time.sleep(60)  # é", False),
        (CODE.replace("60", "90"), True),
        (CODE.replace("    time", "time"), True),
        (b"\x00\xff" * 9, True),
        ("", True),
        (None, True),
    ],
    ids=range(9),
)
async def test_changed_lines_are_stale_and_moved_lines_are_not(mw, code, new, stale):
    stored = await mw.remember(FACT, cite=["src/re,try 1%.py:4-5"])
    assert not stored.stale and not (await mw.search("retries"))[0].stale
    code.unlink() if new is None else Folder(code.parent).write(code.name, new)
    assert (
        [hit.stale for hit in await mw.search("retries")]
        == [m.stale for m in await mw.list_memories()]
        == [stale]
    )
    assert ("[stale]" in await mw.context("retries")) == ("[stale]" in await mw.context()) == stale
    assert [stored.id in f.message for f in await mw.doctor() if f.check == "stale"] == [True] * stale


@pytest.mark.usefixtures("each_backend")
async def test_citing_again_ends_staleness_and_a_rebuild_keeps_it(mw, code):
    tools = MemoryTools(mw)
    stored = await tools.call("memory_remember", {"text": FACT, "cite": [str(code)]})
    code.write_text("pass\n")
    await mw.rebuild_index()
    assert (await tools.call("memory_search", {"query": "retries"}))["results"][0]["stale"]
    assert (await mw.update(stored["id"], "Retries do not wait.")).stale
    assert not (await mw.update(stored["id"], cite=[f"{code}:1"])).stale
    code.write_text("other\n")
    assert not (await mw.remember("Retries do not wait.", cite=[str(code)])).stale
    assert (await mw.update(stored["id"], cite=[])).cite == ()


@pytest.mark.parametrize(
    ("place", "cause"),
    [
        ("../secret.txt", "outside the repository"),
        ("link.txt", "outside the repository"),
        (".git/config", "outside the repository"),
        ("src", "no such file"),
        ("a\0b", "not a path"),
        ("src/re,try 1%.py:7-99", "has the lines 1-8"),
        ("src/re,try 1%.py:5-4", "has the lines 1-8"),
        ("src/re,try 1%.py:2-3", "blank"),
    ],
)
async def test_what_cannot_be_cited_is_refused(folder, mw, code, place, cause):
    folder.git("init", "-q")
    os.symlink(Folder(folder.root.parent).write("secret.txt", "x"), folder.root / "link.txt")
    with pytest.raises(ConfigError, match=cause):
        await mw.remember(FACT, cite=[place])
    assert await mw.list_memories() == []


async def test_citation_typed_into_a_file_never_reads_outside(folder, mw):
    Folder(folder.root.parent).write("secret.txt", "x")
    [outside] = cite(folder.root.parent, ["secret.txt"])
    folder.note(
        "memory/a.md", f"Guess. <!-- mem cite=../{outside} -->", "Typed. <!-- mem cite=memory/a.md -->"
    )
    assert [memory.stale for memory in await mw.list_memories()] == [True, False]


def test_path_is_taken_from_the_current_folder_and_stored_from_the_repository(folder, code, monkeypatch):
    folder.git("init", "-q")
    monkeypatch.setenv("MEMWEAVE_EMBEDDING_MODEL", "none")
    monkeypatch.chdir(code.parent)
    notes = Folder(folder.root / "docs/notes").root
    assert (
        "cites src/re,try 1%.py:4-5"
        in run_cli("remember", FACT, "--cite", f"{code.name}:4-5", "-w", notes).stdout
    )
    code.write_text("")
    assert "stale" in run_cli("search", "retries", "-w", notes).stdout


lines = st.lists(st.sampled_from(["a", " a", "b", "", "  c"]), max_size=6)


@given(lines, lines, lines, lines, lines)
def test_lines_are_found_wherever_they_move(tmp_path, before, cited, after, new_before, new_after):
    file, cited = tmp_path / "code.txt", ["start", *cited, "end"]
    file.write_text("\n".join([*before, *cited, *after]))
    citation = cite(tmp_path, f"code.txt:{len(before) + 1}-{len(before) + len(cited)}")
    for middle, stale in ((cited, False), ([cited[0], "new", *cited[1:]], True)):
        file.unlink()
        file.write_text("\n".join([*new_before, *middle, *new_after]))
        assert is_stale(tmp_path, citation) == stale
