"""The merge driver, run by real git. Its result must read the same in a clone that saw neither side."""

import random
import subprocess

import pytest

from memweave import MemoryConfig, MemWeave
from memweave.history.merge_driver import merge
from tests.support import Folder

HOME = "memory/home.md"
RULE_OF_1_1 = "# Where two branches both added memories, keep both.\n*.md merge=union\n"
WAYS = {
    "merge": [("merge", "other")],
    "rebase": [("rebase", "other")],
    "squash": [("merge", "--squash", "other"), ("commit", "-m", "Their work")],
    "pick": [("cherry-pick", "other")],
}


def commit(folder, text):
    folder.write(HOME, text)
    folder.git("add", "-A")
    folder.git("commit", "-m", "Notes")


def diverge(folder, base, ours, theirs):
    commit(folder, base)
    folder.git("switch", "-c", "other")
    commit(folder, theirs)
    folder.git("switch", "-")
    commit(folder, ours)


def opened(folder):
    config = MemoryConfig(workspace_dir=folder.root)
    config.embedding.model = "none"
    return MemWeave(config)


@pytest.fixture
async def combined(folder, tmp_path_factory):
    """Bring two sides together, and return a clone that has only the last commit."""
    folder.git("init")
    async with opened(folder) as memory:
        await memory.init()

    def combine(way, *versions):
        diverge(folder, *versions)
        for command in WAYS[way]:
            folder.git(*command)
        clone = Folder(tmp_path_factory.mktemp("clone"))
        clone.git("clone", "--depth=1", folder.root.as_uri(), ".")
        return clone

    return combine


@pytest.mark.parametrize("way", WAYS)
async def test_what_one_side_changed_settles_itself_in_the_file(combined, way):
    base = "- Standup is at nine.\n- The room is 1.\n- Lunch is free.\n- We use Redis.\n"
    ours = "- Standup is at ten.\n- The room is 1.\n- We use Redis.\n- Fridays are quiet.\n"
    theirs = "- Standup is at nine.\n- The room is 2.\n- Lunch is free.\n- We use Valkey.\n"
    clone = combined(way, base, ours, theirs)
    assert (
        clone.read(HOME) == "- Standup is at ten.\n- The room is 2.\n- We use Valkey.\n- Fridays are quiet.\n"
    )


@pytest.mark.parametrize("way", WAYS)
async def test_a_typed_line_that_both_changed_fails_the_check_in_every_clone(combined, way):
    clone = combined(way, *(f"- Họp lúc {hour} giờ.\n- 会议室在三楼。\n" for hour in (9, 10, 11)))
    async with opened(clone) as memory:
        [fault] = await memory.check()
        assert "both sides of a merge changed this line" in fault.message
        ids = {found.text: found.id for found in await memory.list_memories()}
        await memory.resolve(ids["Họp lúc 10 giờ."], ids["Họp lúc 11 giờ."], True)
        assert await memory.check() == []
        assert {found.text for found in await memory.list_memories()} == {"Họp lúc 11 giờ.", "会议室在三楼。"}


async def test_each_of_several_disputed_neighbours_is_paired_with_its_own_version(combined):
    sides = ((" ", 6, "", "nine"), ("x", 7, " rev=2", "ten"), ("/", 8, "", "noon"))
    template = (
        "- [{0}] Rotate the keys\n- We cache with Redis {1}\n- Standup at {3} <!-- mem id=sta23456{2} -->\n"
    )
    clone = combined("squash", *(template.format(*side) for side in sides))
    async with opened(clone) as memory:
        faults = [(fault.line, fault.message) for fault in await memory.check()]
        assert [line for line, _ in sorted(faults)] == [1, 4, 7, 8]
        assert "line 2 is the other" in dict(faults)[1] and "line 5 is the other" in dict(faults)[4]
        assert {hit.snippet for hit in await memory.search("standup")} == {
            "- Standup at ten",
            "- Standup at noon",
        }


@pytest.mark.parametrize("driver", ["undefined", "gone"])
async def test_without_the_driver_git_stops_instead_of_guessing(folder, combined, driver):
    command = folder.git("config", "merge.memweave.driver").strip()
    folder.git("config", "--remove-section", "merge.memweave")
    if driver == "gone":
        folder.git("config", "merge.memweave.driver", f"/moved{command}")
    with pytest.raises(subprocess.CalledProcessError):
        combined("rebase", "- A 1.\n- B 1.\n", "- A 2.\n- B 1.\n", "- A 1.\n- B 2.\n")
    assert folder.read(HOME).startswith("<<<<<<< ")


async def test_a_clone_gets_the_driver_with_its_first_write(combined):
    clone = combined("merge", "- A.\n", "- A.\n- B.\n", "- A.\n- C.\n")
    before = clone.read(".git/config")
    async with opened(clone) as memory:
        await memory.search("A")
        assert clone.read(".git/config") == before
        await memory.remember("The glaze is blue.")
    assert "memweave.history.merge_driver" in clone.git("config", "merge.memweave.driver")


@pytest.mark.parametrize("place", ["", "ghi chú [1]/"])
@pytest.mark.parametrize("way", WAYS)
async def test_a_workspace_of_1_1_merges_with_the_driver_after_any_write(folder, way, place):
    folder.git("init")
    folder.write(".git/info/attributes", "*.png binary")
    folder.write(f"{place}memory/.gitattributes", RULE_OF_1_1)
    async with opened(inner := Folder(folder.root / place)) as memory:
        await memory.remember("The glaze is blue.")
    diverge(inner, "- A 1.\n- B 1.\n", "- A 2.\n- B 1.\n", "- A 1.\n- B 2.\n")
    for command in WAYS[way]:
        folder.git(*command)
    assert inner.read(HOME) == "- A 2.\n- B 2.\n"
    assert inner.read("memory/.gitattributes") == RULE_OF_1_1
    assert folder.git("check-attr", "merge", "README.md").endswith("unspecified\n")

    inner.write("memory/.gitattributes", "*.md merge=ours\n")
    async with opened(inner) as memory:
        await memory.remember("The kiln is hot.")
    assert folder.read(".git/info/attributes") == "*.png binary"


async def test_a_workspace_of_1_1_that_is_only_searched_gets_the_driver_too(folder):
    folder.git("init")
    folder.write("memory/.gitattributes", RULE_OF_1_1)
    diverge(folder, "- A 1.\n- B 1.\n", "- A 2.\n- B 1.\n", "- A 1.\n- B 2.\n")
    async with opened(folder) as memory:
        await memory.search("A")
    folder.git("merge", "--squash", "other")
    assert folder.read(HOME) == "- A 2.\n- B 2.\n"


async def test_the_clones_own_rule_is_not_written_through_a_link(folder, tmp_path_factory):
    folder.git("init")
    folder.write("memory/.gitattributes", RULE_OF_1_1)
    (other := tmp_path_factory.mktemp("other") / "profile").write_text("mine\n")
    (folder.root / ".git/info/attributes").symlink_to(other)
    async with opened(folder) as memory:
        await memory.remember("The glaze is blue.")
    assert other.read_text() == "mine\n"


async def test_init_replaces_the_union_rule_that_doctor_warns_of(folder):
    folder.git("init")
    folder.write("memory/.gitattributes", "*.png binary\r\n*.md merge=union\r\n")
    async with opened(folder) as memory:
        assert any(
            "run `mem init`" in f.message and "merge=union" in f.message for f in await memory.doctor()
        )
        assert "memory/.gitattributes" in await memory.init()
        assert not any("merge=union" in finding.message for finding in await memory.doctor())
    assert folder.read("memory/.gitattributes") == "*.png binary\r\n*.md merge=memweave\r\n"


@pytest.mark.parametrize(
    ("base", "ours", "theirs", "result"),
    [
        ("", "# Day\n\n- A\n", "# Day\n\n- B\n", "# Day\n\n- A\n- B\n"),
        ("- A", "- A\n- B", "- A\n- C", "- A\n- B\n- C\n"),
        ("- A\n", "- A\n\n## Later\n\n- B\n", "- A\n- C\n", "- A\n- C\n\n## Later\n\n- B\n"),
        ("One.\n", "One.\n\nTwo.\n", "One.\n\nThree.\n", "One.\n\nTwo.\n\nThree.\n"),
        ("- A\n", "- A\n- B\n", "- A\n  - under A\n", "- A\n  - under A\n- B\n"),
        (
            "- Plan 1\n  - Step 1\n",
            "- Plan 2\n  - Step 1\n",
            "- Plan 1\n  - Step 2\n",
            "- Plan 2\n  - Step 2\n",
        ),
        ("- Room 1\n", "- Room 2\n", "- Room 2\n- B\n", "- Room 2\n- B\n"),
        ("- Room 1\n- B\n", "- B\n", "- Room 2\n- B\n", None),  # deleted, and changed
        ("- Room 1\n- B\n- C\n", "- B\n- C\n- Room 1\n", "- Room 2\n- B\n- C\n", None),  # moved, and changed
        ("Room 1.\n", "Room 2.\n", "Room 3.\n", None),
        ("---\ntag: a\n---\n- A\n", "---\ntag: b\n---\n- A\n", "---\ntag: c\n---\n- A\n", None),
        ("```\nx = 1\n```\n", "```\nx = 2\n```\n", "```\nx = 3\n```\n", None),
        ("- Room 1\n", "- ~~Room 1~~\n", "- Room 2\n", None),  # forgotten, and changed
        ("- 80\n- B\n- 80\n", "- 81\n- B\n- 80\n", "- 82\n- B\n- 80\n", None),
        ("- A\n\n## Old\n", "- A\n\n## One\n", "- A\n\n## Two\n", None),
        ("- A\n- B\n", "- A\n", "- A\n- B\n  owner:: cy\n", None),
        ("- A\n  owner:: an\n", "- A\n  owner:: bo\n", "- A\n  owner:: cy\n", None),
        ("- A\n", "- A\n- B\n", "- A\n  owner:: cy\n", "- A\n  owner:: cy\n- B\n"),
        (
            "- A <!-- mem id=a -->\n",
            "- B <!-- mem id=b -->\n",
            "- C <!-- mem id=c -->\n",
            "- B <!-- mem id=b -->\n- C <!-- mem id=c -->\n",
        ),
        (
            "Yes:\n\n- A\n",
            "Yes:\n\n- A\n\nNo:\n\n- B\n",
            "Yes:\n\n- A\n- C\n",
            "Yes:\n\n- A\n- C\n\nNo:\n\n- B\n",
        ),
        (*(f"- Room {n}\n  <!-- mem rival=abc -->\n" for n in (1, 2, 3)), None),
        # Without its private parent, the new line would be shared.
        ("- B\n- A <!-- mem user=an -->\n", "- B\n", "- B\n- A <!-- mem user=an -->\n  - Secret\n", None),
    ],
)
def test_lines_keep_their_reading_or_the_file_is_left_to_git(base, ours, theirs, result):
    assert merge(HOME, base.encode(), ours.encode(), theirs.encode()) == (result and result.encode())


@pytest.mark.parametrize("seed", range(100))
def test_changes_to_different_lines_all_arrive_in_order(seed):
    chance = random.Random(seed)
    ending, encoding = chance.choice(["\n", "\r\n", "\r"]), chance.choice(["utf-8", "utf-8-sig", "cp1252"])
    base, sides, wanted = [], ([], []), []
    for number in range(chance.randrange(1, 12)):
        line = f"- Café {number} is open." + chance.choice(["", f" <!-- mem id=cafe{number:04} -->"])
        changed = chance.choice([[line], [], [line.replace("open", "shut")], [line, f"- New {number}."]])
        side = chance.randrange(2)
        base.append(line)
        sides[side].extend(changed)
        sides[1 - side].append(line)
        wanted += changed
    files = [
        "".join(line + ending for line in ["# Cafés", *lines]).encode(encoding) for lines in (base, *sides)
    ]
    assert sorted(merge(HOME, *files).decode(encoding).split(ending)[1:-1]) == sorted(wanted)
    kept = [line for line in merge(HOME, *files).decode(encoding).split(ending) if "open" in line]
    assert kept == [line for line in wanted if "open" in line]
