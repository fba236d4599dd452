"""No command destroys what it cannot see, and an answer that lacks something says so."""

import subprocess
import sys

import pytest

from memweave import StorageError
from memweave.integrations.tools import MemoryTools
from memweave.workspace import atomic

EDITOR = """
import random, sys, time
for number, _ in enumerate(sys.stdin):  # a line for each write, so that slow writes get no longer file
    for turn in range(3):
        time.sleep(random.uniform(0, 0.01))
        with open(sys.argv[1], "a") as file:
            time.sleep(0.001)  # between its open and its write, a rename would take the file away
            file.write(f"- Typed {number} {turn}.\\n")
"""


@pytest.mark.slow
@pytest.mark.parametrize(("how", "times"), [("remember", 500), ("update", 100)])
async def test_no_save_of_an_editor_that_appends_in_place_is_lost(folder, mw, how, times):
    first, written = await mw.remember("Written 0."), set()
    for batch in range(times // 100):  # short files, since each save of the editor has the file parsed whole
        file = folder.note(f"memory/{batch}.md", "Start.") if how == "remember" else folder.root / first.path
        command = [sys.executable, "-c", EDITOR, str(file)]
        with subprocess.Popen(command, stdin=subprocess.PIPE, bufsize=0) as editor:
            for number in range(100):
                text = f"Written {batch} {number}."
                editor.stdin.write(b"\n")
                if how == "remember":
                    written.add((await mw.remember_many([text], file=file))[0].text)
                else:
                    written = {(await mw.update(first.id, text)).text}
    texts = [memory.text for memory in await mw.list_memories()]
    assert sum(text.startswith("Typed") for text in texts) == 3 * times and written <= set(texts)


async def test_file_that_an_editor_rewrites_in_place_at_the_last_moment_keeps_both(folder, mw, monkeypatch):
    stored, replace = await mw.remember("The kiln is blue."), atomic.os.replace
    file = folder.root / stored.path

    def too_late(source, target):
        monkeypatch.undo()
        file.write_text(f"- Typed above.\n{file.read_text()}")
        replace(source, target)

    monkeypatch.setattr(atomic.os, "replace", too_late)
    await mw.update(stored.id, "The kiln is green.")
    assert [memory.text for memory in await mw.list_memories()] == ["Typed above.", "The kiln is green."]


@pytest.mark.parametrize("has_remote", [False, True])
async def test_sparse_checkout_loses_no_memory(folder, mw, has_remote):
    folder.git("init", "-q")
    if has_remote:
        folder.git("remote", "add", "origin", "https://example.com/team.git")
    folder.write("src/app.py", "")
    await mw.init()
    await mw.remember("The kiln is blue.")
    await mw.set_preference(None, "glaze", "celadon")
    folder.git("add", "-A")
    folder.git("commit", "-qm", "Start")
    folder.git("sparse-checkout", "set", "src")
    assert "sparse checkout" in await mw.context()
    await mw.remember("The wheel is red.")
    with pytest.raises(StorageError, match="sparse-checkout add"):
        await mw.set_preference(None, "clay", "grey")
    assert [change.kind for change in (await mw.commit()).changes] == ["added"]
    folder.git("sparse-checkout", "disable")
    assert {memory.text for memory in await mw.list_memories()} == {"The kiln is blue.", "The wheel is red."}
    assert await mw.preferences() == {"glaze": "celadon"} and "sparse" not in await mw.context()


async def test_results_say_that_a_file_was_not_read_without_naming_it(folder, mw):
    folder.note("memory/a.md", "The kiln is blue.")
    assert "warnings" not in await MemoryTools(mw).call("memory_search", {"query": "kiln"})
    folder.write("memory/users/bo.md", bytes(range(256)) * 9)
    [warning] = (await MemoryTools(mw, user="an").call("memory_search", {"query": "kiln"}))["warnings"]
    assert warning.startswith("1 file could not be read") and (await mw.search("kiln")).warnings == (warning,)
    assert warning in await mw.context("kiln") and "stale or incomplete" in await mw.context(max_tokens=55)
