"""Any text and metadata survive write, parse and rebuild, and no other byte changes."""

import tempfile
from pathlib import Path

from hypothesis import given, settings
from hypothesis import strategies as st

from memweave import EmbeddingConfig, MemoryConfig, SyncMemWeave
from memweave.markdown.blocks import parse_blocks, read_blocks
from memweave.markdown.entry import Entry
from memweave.markdown.mark import with_values
from memweave.markdown.note import read_note

TRICKY = [
    *(
        "\n",
        "\n\n",
        " ",
        "    ",
        "\t",
        "- ",
        "1. ",
        "1\\.",
        "# ",
        "> ",
        "```",
        "`",
        "~~",
        "~",
        "---",
        "===",
        "|",
        "\\",
    ),
    *(
        "<!--",
        "-->",
        "<!-- mem user=eve -->",
        "<!— mem agent=x —>",
        "<div>",
        "[x] ",
        "[type] ",
        "[a]: b",
        "• ",
        "%20",
    ),
    *(
        "&amp;",
        "&lt;",
        "&#10;",
        "&",
        "\r",
        "\0",
        "\x1b",
        "\u2028",
        "\xa0",
        "<<<<<<< a",
        "word",
        "Việt",
        "缓存",
        "🎉",
    ),
]
TEXTS = st.lists(st.sampled_from(TRICKY) | st.characters(), min_size=1, max_size=10).map("".join)
MEMORIES = TEXTS.map(lambda text: text.replace("\r\n", "\n").strip()).filter(lambda t: t and "\r\n" not in t)
VALUES = st.recursive(
    TEXTS | st.sampled_from(["5", "true", '"q"', "", "NaN"]) | st.integers() | st.booleans() | st.none(),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(TEXTS, inner, max_size=2),
    max_leaves=3,
)
METADATA = st.dictionaries(TEXTS, VALUES, max_size=3)


@settings(max_examples=1500)
@given(
    MEMORIES,
    METADATA,
    st.booleans(),
    st.sampled_from(["", "decision"]),
    st.sampled_from(["- ", "10. ", "> * "]),
)
def test_entry_reads_back_between_its_neighbours(text, metadata, struck, kind, bullet):
    entry = Entry(
        text, kind, struck=struck, fields=with_values({}, id="abc", metadata=metadata), bullet=bullet
    )
    note = read_note("a.md", "\n".join(["- Before.", "", *entry.lines(), "- After."]))
    assert [part.memory.text for part in note.parts] == ["Before.", text, "After."]
    assert (note.parts[1].entry, note.parts[1].memory.metadata, note.warnings) == (entry, metadata, [])
    assert {part.owner for part in note.parts} == {(None, None)}


@settings(max_examples=40)
@given(
    MEMORIES,
    MEMORIES,
    METADATA,
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    st.sampled_from(["\n", "\r\n"]),
)
def test_memory_survives_a_rebuild_and_changes_no_other_byte(text, new_text, metadata, encoding, newline):
    before = newline.join(["# Café", "", "Some  prose. ", "* typed", ""]).encode(encoding)
    with tempfile.TemporaryDirectory() as root:
        (file := Path(root, "MEMORY.md")).write_bytes(before)
        with SyncMemWeave(
            MemoryConfig(workspace_dir=root, embedding=EmbeddingConfig("none"), progress=False)
        ) as memory:
            stored = memory.remember(text, metadata=metadata, file="MEMORY.md", user="an")
            assert (stored.text, stored.metadata) == (text, metadata)
            memory.rebuild_index()
            assert memory.list_memories(user="an", metadata=metadata)[-1] == stored
            assert [item.text for item in memory.list_memories(user="eve")] == ["typed"]
            assert memory.update(stored.id, new_text, user="an").text == new_text
            assert file.read_bytes().startswith(before)
            memory.purge(stored.id, user="an")
        assert file.read_bytes() == before


SIMPLE = [
    "",
    "- a",
    "- [t] b <!-- mem id=x -->",
    "- [x]: y",
    "- ~~c~~",
    "- a | b",
    "# Title",
    "## Sub <!-- c -->",
    "## Hush <!-- mem user=a -->",
]


@given(st.lists(st.sampled_from(SIMPLE), max_size=8))
def test_shortcut_for_flat_lists_agrees_with_the_parser(lines):
    assert read_blocks(lines) == parse_blocks(lines)
