"""A write to a long file parses a few lines, and leaves all as a whole parse would."""

import random
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from memweave import StorageError
from memweave.core.filters import Filters
from memweave.core.records import ANY_STATUS, Selection
from memweave.markdown import note, partial_parse
from memweave.markdown.note import read_note

ODD_LINES = [
    *("", "", "  ", "prose", "===", "---", "# Top", "## 2026-01-05", "### [[Linked]]", "> quote", "1. first"),
    *(
        "  - child",
        "  more",
        "\tmore",
        "    code",
        " - shifted",
        "• typed",
        "- ",
        "- - -",
        "- works_at [[Acme]]",
    ),
    *(
        "```",
        "  ```",
        "~~~~",
        "~~~",
        "<!--",
        "-->",
        "<!-- aside -->",
        "<div>",
        "%%",
        "| a | b |",
        "|---|---|",
    ),
    *("- An: hello", "- Bo: hello", "- twin", "- twin", "- see [[Bob]]", "title:: Page", "- alias:: Other"),
    *(
        "<<<<<<< ours",
        "- private <!-- mem user=an -->",
        "## Mine <!-- mem user=an -->",
        "<!-- mem user=an -->",
    ),
]
OPENINGS = [
    "",
    "\ufeff",
    "---\nuser: an\ntags:\n- a\n- b\n- c\n- d\n---\n",
    "---\ntitle: Kiln\n",
    "# Facts\n\n",
]


def marked(number, text=None):
    return (
        f"- {text or f'Fact {number}.'} <!-- mem id=m{number}x at=2026-01-{1 + number % 5:02}T09:30+00:00 -->"
    )


def messy_file(chance):
    lines = [marked(n, chance.choice([None, None, f"An: say {n}", f"Bo: say {n}"])) for n in range(30)]
    for _ in range(chance.choice([0, 1, 2, 4, 9])):
        lines.insert(chance.randrange(len(lines) + 1), chance.choice(ODD_LINES))
    text = chance.choice(OPENINGS) + "\n".join(lines) + chance.choice(["\n", "\n", "\n", ""])
    return text.replace("\n", chance.choice(["\n", "\n", "\r\n"])).encode()


@pytest.fixture
def short_folds(monkeypatch):
    monkeypatch.setattr(partial_parse, "LEAST_BYTES", 60)
    monkeypatch.setattr(partial_parse, "LEAST_FILE_BYTES", 120)


@settings(max_examples=400)
@given(st.integers())
def test_lines_that_are_not_folded_read_as_in_the_whole_file(short_folds, seed):
    chance = random.Random(seed)
    data, wanted = messy_file(chance), f"m{chance.randrange(30)}x"
    if folded := partial_parse.fold(data, [wanted]):
        assert folded.unfolded(folded.data) == data and wanted.encode() in folded.data
        whole, part = (read_note("memory/a.md", text.decode("utf-8-sig")) for text in (data, folded.data))

        def meanings(parsed):
            parts = (p for p in parsed.parts if p.block.kind != "heading")
            return [(replace(p.memory, id=""), p.hidden, p.block.headings) for p in parts]

        assert all(kept in meanings(whole) for kept in meanings(folded.renumbered(part, folded.data)))


async def index_rows(memory):
    index = (await memory._opened()).index
    async with index.view(Filters(all_scopes=True, replaced_too=True)) as view:
        kinds = ("memory", "prose", "relation", "entity", "mention", "name", "scoped")
        chunks = [replace(chunk, id=0) for chunk in await view.load(await view.newest(10_000))]
        records = await view.records(Selection(kinds, ANY_STATUS))
        statistics = await view.statistics(["fact", "say", "new", ":an"])
        owners = set(await view.owners())
    files = [(file.chunks, file.evergreen, file.hash, file.warnings) for file in await index.files()]
    return chunks, records, statistics, owners, files


@pytest.mark.usefixtures("each_backend", "short_folds")
async def test_the_index_after_any_writes_equals_one_that_read_the_whole_file(folder, mw):
    for seed in range(60):
        chance = random.Random(seed)
        folder.write("memory/facts.md", messy_file(chance))
        for step in range(3):
            text = chance.choice(["New {}", "An: new {}", "Bo: new\n\nand {}", "New [[Bob]] {}", "Fact 7."])
            text, scope = text.format(step), {"user": "an", "all_scopes": True}
            old = chance.choice([*(m.id for m in await mw.list_memories(**scope)), None])
            new = {"file": "memory/facts.md", "user": "an"}
            try:
                match old and chance.randrange(4):
                    case 1:
                        written = await mw.update(old, text, **scope)
                    case 2:
                        written = await mw.forget(old, **scope)
                    case 3:
                        written = await mw.remember(text, replaces=old, all_scopes=True, **new)
                    case _:
                        written = await mw.remember(text, **new)
            except StorageError:  # the file is too broken to take the line
                continue
            shown = await mw.show(written.id, **scope)
            assert (shown.start_line, shown.end_line) == (written.start_line, written.end_line), seed
        patched = await index_rows(mw)
        await mw.index(force=True)
        assert patched == await index_rows(mw), seed


@pytest.mark.usefixtures("each_backend")
async def test_a_write_parses_few_lines_of_a_long_file(folder, mw, open_memory, monkeypatch):
    days = (f"## Part {n}\n\n" * (n % 50 == 0) + marked(n, f"{'AB'[n % 2]}n: kiln {n}") for n in range(2000))
    folder.write("memory/facts.md", "# Facts\n\n```\n- code\n```\n\n" + "\n".join(days) + "\n")
    await mw.index()
    parsed, read = [], note.read_blocks
    monkeypatch.setattr(
        note, "read_blocks", lambda lines, first: parsed.append(len(lines)) or read(lines, first)
    )
    fresh = await open_memory(embedding__model="none")
    added = await fresh.remember("An: the glaze ran.")
    await fresh.update("m700x", "An: two\nlines")
    await fresh.forget("m9x")
    await fresh.remember("Bn: the kiln is cold.", replaces="m1500x")
    assert (await fresh.remember("An: kiln 1000")).duplicate
    assert 0 < max(parsed) < 30
    assert (added.start_line, (await fresh.search("glaze"))[0].start_line) == (2087, 2088)
    assert (await fresh.search("glaze"))[0].heading == "Facts > Part 1950"
