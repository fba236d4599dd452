"""Files whose entries stand between lines of `§`, as Hermes Agent writes them."""

import random

import pytest

from memweave.markdown import partial_parse
from memweave.markdown.note import read_note

ENTRIES = [
    "The kiln fires at 900 degrees.",
    "Dana prefers celadon.\nShe orders it from Hesketh.",
    "Opening steps:\n- unlock the shed\n- light the burner\n\nThen sign the log.",
    "Người dùng thích trà sen.",
]
LATER_LINES = [
    *("more words", "", "- a bullet", "  - nested", "1. a step", "## A heading", "> quoted", "    indented"),
    *("```sh\nmake\n```", "| a | b |\n|---|---|\n| 1 | 2 |", "<div>", "---", "see § 4", "§§", "~~old~~ new"),
]


def joined(entries, line_end="\n"):
    return "\n§\n".join(entries).replace("\n", line_end)


def texts(text):
    return [part.memory.text for part in read_note("MEMORY.md", text).memories()]


async def test_forgetting_a_hit_strikes_only_its_entry(folder, mw):
    folder.write("MEMORY.md", joined(ENTRIES))
    assert sorted(memory.text for memory in await mw.list_memories()) == sorted(ENTRIES)
    [hit] = await mw.search("celadon")
    assert hit.snippet == ENTRIES[1]
    await mw.forget(hit.id)
    struck = f"~~{ENTRIES[1]}~~ <!-- mem id={hit.id} rev=2 -->"
    assert folder.read("MEMORY.md") == joined([ENTRIES[0], struck, *ENTRIES[2:]])
    briefing = await mw.context()
    assert "900 degrees" in briefing and "light the burner" in briefing
    assert "§" not in briefing and "celadon" not in briefing


@pytest.mark.parametrize("seed", range(40))
async def test_any_change_leaves_the_other_entries_and_the_separators(folder, mw, seed):
    chance = random.Random(seed)

    def entry(name):
        return "\n".join([f"Fact {name}.", *chance.choices(LATER_LINES, k=chance.randrange(4))]).strip()

    entries = [entry(f"n{number}x") for number in range(chance.choice([2, 3, 6, 150]))]
    line_end, ending = chance.choice(["\n", "\r\n", "\r"]), chance.choice(["", "\n"])
    folder.write("MEMORY.md", joined(entries, line_end) + ending.replace("\n", line_end))
    separator, expected = f"{line_end}§{line_end}", list(entries)
    for action in ("update", "update", "forget", "purge"):
        before = folder.read("MEMORY.md").split(separator)
        number = chance.choice([n for n, text in enumerate(expected) if text])
        [hit] = await mw.search(f"n{number}x")
        if action == "update":
            expected[number] = entry(f"n{number}x") + chance.choice([" Changed.", "\n§\nNo new entry."])
            await mw.update(hit.id, expected[number])
        else:
            expected[number] = None
            await getattr(mw, action)(hit.id)
        after = folder.read("MEMORY.md")
        active = [p.memory.text for p in read_note("a.md", after).memories() if not p.entry.struck]
        assert active == list(filter(None, expected))
        head = "".join(text + separator for text in before[:number])
        tail = "".join(separator + text for text in before[number + 1 :])
        if action == "purge":
            assert after.strip(line_end) == (head + tail).strip(line_end)
        else:
            assert (
                after.startswith(head) and after.endswith(tail) and after.count(separator) == len(before) - 1
            )


@pytest.mark.parametrize(
    ("text", "memories"),
    [
        ("One.\n§ \nTwo.\n§\n§\nThree.\n§\n", ["One.", "Two.", "Three."]),
        ("One.\n§\n# Two\nMore.\n§\nThree.", ["One.", "# Two\nMore.", "Three."]),
        ("- one\n- two\n§\nThree.\n- four", ["one", "two", "Three.\n- four"]),
        ("# Title\n\nOne.\n\n- two\n§\nThree.", ["One.", "two", "Three."]),
        ("---\ntitle: Kiln\n---\nOne.\n\nMore.\n§\nTwo.", ["One.\n\nMore.", "Two."]),
        ("One.\n\nTwo.\n\n§\n\nThree.\n\nFour.", ["One.", "Two.", "Three.", "Four."]),
        ("One.\n\n```\na\n§\nb\n```\n\nTwo.", ["One.", "Two."]),
        ("One.\n§\nTwo.\n```\n§\nThree.\n```\n§\nFour.", ["One.", "Two.", "Four."]),
        ("One.\n\n<!--\na\n§\nb\n-->\n\nTwo.", ["One.", "Two."]),
        ("One.\n§\nTwo. <!-- mem id=a -->\n\nThree. <!-- mem id=b -->", ["One.", "Two.", "Three."]),
    ],
)
def test_entries_beside_other_markdown(text, memories):
    assert texts(text) == memories


async def test_a_private_memory_stays_apart_from_the_entry_above_it(folder, mw):
    text = joined(ENTRIES) + "\n- My locker is blue. <!-- mem user=an -->\n  - So is its door.\n§\nLast."
    folder.write("MEMORY.md", text)
    assert sorted(memory.text for memory in await mw.list_memories()) == sorted([*ENTRIES, "Last."])
    assert len(await mw.list_memories(user="an")) == len(ENTRIES) + 3


async def test_a_long_list_inside_an_entry_is_not_folded(folder, mw):
    long = "Stock:\n" + "\n".join(f"- jar number {number}" for number in range(300))
    folder.write("MEMORY.md", joined([f"{long}\n\nCounted in May. <!-- mem id=stock -->", "Last."]))
    assert partial_parse.fold(folder.read("MEMORY.md").encode(), ["stock"]) is None
    await mw.update("stock", "Sold out.")
    assert folder.read("MEMORY.md") == "Sold out. <!-- mem id=stock rev=2 -->\n§\nLast."
