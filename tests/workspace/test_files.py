"""Which files are memory, and how they read."""

import codecs
import os

import pytest

from memweave import ConfigError, StorageError
from tests.support import places, run_cli, texts

NOTE = "# Café\n\n- First line.\n- Crème brûlée ở Huế 好吃.\n"


async def paths(memory):
    return {file.path for file in await memory.files(refresh=True)}


async def test_odd_names_are_four_files_with_their_real_paths(folder, keyword_memory):
    names = {f"memory/{name}" for name in ("a_b.md", "a b.md", "🎉.md", "Ghi chú.MD")}
    for number, name in enumerate(names):
        folder.note(name, f"The kiln {number} is hot.")
    assert {hit.path for hit in await keyword_memory.search("kiln")} == names


@pytest.mark.parametrize(
    "data",
    [
        NOTE.encode(),
        NOTE.encode("utf-8-sig"),
        NOTE.encode("utf-16"),
        codecs.BOM_UTF16_BE + NOTE.encode("utf-16-be"),
        NOTE.encode("utf-16-le"),
        NOTE.encode("utf-32"),
        NOTE.replace("\n", "\r\n").encode(),
        NOTE.replace("\n", "\r").encode(),
        NOTE.rstrip().encode(),
        NOTE.replace("First", "First\f\u2028").encode(),
    ],
)
async def test_saved_form_changes_neither_text_nor_line(folder, keyword_memory, data):
    file = folder.write("MEMORY.md", data)
    [hit] = await keyword_memory.search("brûlée")
    assert (hit.start_line, hit.end_line, hit.snippet) == (4, 4, "- Crème brûlée ở Huế 好吃.")
    assert (await keyword_memory.get("MEMORY.md", 4, 4)).text == hit.snippet
    assert file.read_bytes() == data


@pytest.mark.parametrize(
    ("encoding", "line", "query"),
    [
        ("cp1252", "The café’s crème costs €4.", "café"),
        ("gb18030", "下季度的预算已经批准，我们明天上午开会讨论新的招聘计划。", "预算"),
        ("cp1251", "Мы перенесли все серверы в новый центр обработки данных.", "серверы"),
    ],
)
async def test_legacy_encoding_is_read_with_a_warning(folder, keyword_memory, caplog, encoding, line, query):
    folder.write("MEMORY.md", f"- {line}\n".encode(encoding))
    assert texts(await keyword_memory.search(query)) == [line]
    assert "MEMORY.md: not UTF-8" in caplog.text


@pytest.mark.parametrize(("title", "warned"), [("2026-05-26", False), ("*Draft*", True), ("[" * 5000, True)])
async def test_front_matter_never_stops_the_body(folder, keyword_memory, caplog, title, warned):
    folder.write("memory/a.md", f"---\ntitle: {title}\n---\n- The kiln is hot.\n")
    folder.note("memory/b.md", "The kiln is cold.")
    before = folder.snapshot()
    assert sorted(places(await keyword_memory.search("kiln"))) == [("memory/a.md", 4), ("memory/b.md", 1)]
    assert ("memory/a.md:" in caplog.text and "not valid YAML" in caplog.text) == warned
    assert folder.snapshot() == before


async def test_bad_files_are_named_and_stop_no_other(folder, keyword_memory, caplog):
    folder.note("memory/good.md", "The kiln is hot.")
    folder.write("memory/image.md", bytes(range(256)) * 8 + b"x")
    os.truncate(folder.write("memory/huge.md", "x"), 33 << 20)
    (folder.root / "memory/dangling.md").symlink_to("nowhere.md")
    os.mkfifo(folder.root / "memory/pipe.md")
    result = await keyword_memory.index()
    assert (result.files_indexed, result.files_failed) == (1, 4)
    for message in (
        "image.md: it holds binary",
        "huge.md: larger than the limit of 32 MiB",
        "dangling.md: cannot be read",
        "pipe.md: not a regular file",
    ):
        assert message in caplog.text


async def test_file_without_permission_is_named(folder, keyword_memory, caplog, monkeypatch):
    def guarded(location, *arguments):  # root could read a file of any mode
        if location.endswith("locked.md"):
            raise PermissionError(13, "Permission denied")
        return open(location, *arguments)

    monkeypatch.setattr("memweave.workspace.workspace.open", guarded, raising=False)
    folder.note("memory/locked.md", "The kiln is cold.")
    folder.note("memory/open.md", "The kiln is hot.")
    assert texts(await keyword_memory.search("kiln")) == ["The kiln is hot."]
    assert "memory/locked.md: cannot be read (Permission denied)" in caplog.text


async def test_memory_folder_leaves_the_rest_of_a_project_out(folder, keyword_memory):
    notes = {"MEMORY.md", "memory/a.md", "memory/team/b.markdown", ".memsearch/memory/2026-01-01.md"}
    for path in (*notes, "README.md", "docs/c.md", "memory/.#a.md", "memory/~$a.md", "memory/a.txt"):
        folder.note(path, "Text.")
    assert await paths(keyword_memory) == notes
    assert [file.path for file in await keyword_memory.files(source="team")] == ["memory/team/b.markdown"]


async def test_any_other_tree_is_read_whole(folder, keyword_memory):
    notes = {"README.md", "projects/x/plan.md", "drafts/keep.md"}
    for path in (*notes, ".obsidian/a.md", "node_modules/p/README.md", "vendor/a.md", "drafts/a.md"):
        folder.note(path, "Text.")
    folder.write(".memweaveignore", "drafts/*\r\n!drafts/keep.md\r\n".encode("utf-8-sig"))
    assert await paths(keyword_memory) == notes


async def test_file_reached_twice_counts_once_and_loops_end(folder, keyword_memory, tmp_path):
    folder.note("memory/real.md", "Text.")
    (tmp_path / "far").mkdir()
    (tmp_path / "far/note.md").write_text("Text.")
    for name, target in {"alias.md": "real.md", "loop": ".", "linked": tmp_path / "far"}.items():
        (folder.root / "memory" / name).symlink_to(target)
    run_cli("trust", "-w", folder.root)
    assert await paths(keyword_memory) == {"memory/real.md", "memory/linked/note.md"}


async def test_settings_add_files(folder, open_memory):
    for path in ("memory/2026-01-01-rules.md", "docs/a.md", "AGENTS.md"):
        folder.note(path, "Text.")
    memory = await open_memory(
        embedding__model="none",
        extra_paths=["docs"],
        bootstrap_files=["AGENTS.md"],
    )
    assert {(f.path, f.source, f.is_evergreen) for f in await memory.files(refresh=True)} == {
        ("memory/2026-01-01-rules.md", "memory", False),
        ("docs/a.md", "external", True),
        ("AGENTS.md", "memory", True),
    }


async def test_get_reads_memory_files_only(folder, keyword_memory, tmp_path):
    folder.note("memory/a.md", "One.", "Two.", "Three.")
    folder.write("secrets.md", "hush")
    (tmp_path / "outside.md").write_text("hush")
    assert (await keyword_memory.get("memory/a.md", 2, 99)).text == "- Two.\n- Three."
    for path in ("secrets.md", "../outside.md", "memory/../../outside.md", tmp_path / "outside.md", "a\0b"):
        with pytest.raises(StorageError, match="not a memory file"):
            await keyword_memory.get(path)
    with pytest.raises(ConfigError, match="no line 4"):
        await keyword_memory.get("memory/a.md", 4)


async def test_init_keeps_a_vault_whole(folder, open_memory):
    folder.note("ideas/a.md", "Text.")
    assert await (await open_memory(embedding__model="none")).init(union_merge=False) == ["memweave.toml"]
    folder.note("memory/b.md", "Text.")
    assert await paths(await open_memory(embedding__model="none")) == {"ideas/a.md", "memory/b.md"}


@pytest.mark.parametrize(
    "line", ["\x1b[32m- [decision] Kilns are hot.\x1b[0m", "-\xa0[decision]\xa0Kilns are hot."]
)
async def test_pasted_line_reads_like_a_typed_one_and_keeps_its_bytes(folder, keyword_memory, line):
    folder.write("memory/facts.md", f"{line}\n")
    await keyword_memory.remember("Glaze is blue.")
    [hit] = await keyword_memory.search("kiln", type="decision")
    assert hit.snippet.endswith("Kilns are hot.") and folder.read("memory/facts.md").startswith(
        f"{line}\n- Glaze"
    )
