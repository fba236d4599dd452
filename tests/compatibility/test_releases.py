"""What was stored with, or written against, a release works unchanged."""

import dataclasses
import inspect
import json
import shutil
from pathlib import Path

import pytest
from memweave.arguments import RememberArguments

import memweave
from memweave.config import setting_types
from memweave.integrations.tool_schemas import TOOLS
from memweave.types import to_json
from tests.cli.reference import commands
from tests.support import run_python

HERE = Path(__file__).parent
RELEASES = ["1_0", "1_1"]


def names():
    """All that a program can rely on, a line each."""
    yield from (f"setting {name}" for name in setting_types())
    yield from (f"python remember {name}" for name in RememberArguments.__annotations__)
    for name in memweave.__all__:
        value = getattr(memweave, name)
        fields = (
            [field.name for field in dataclasses.fields(value)] if dataclasses.is_dataclass(value) else []
        )
        yield " ".join(["python", name, *fields])
    for name, method in inspect.getmembers(memweave.MemWeave, inspect.isfunction):
        if name[0] != "_":
            given = list(inspect.signature(method).parameters.values())[1:]
            yield " ".join(["python", name, *(p.name for p in given if p.kind != p.VAR_KEYWORD)])
    for name, command in commands():
        flags = (flag for p in command.params for flag in (*p.opts, *p.secondary_opts) if flag[0] == "-")
        yield " ".join(["mem", name.replace(" ", "."), *flags])
    yield from (
        " ".join(["tool", tool.name, *tool.arguments, *(f"->{f}" for f in tool.result)]) for tool in TOOLS
    )


def pairs(lines):
    return {(*words[:2], word) for words in map(str.split, lines) for word in words[1:]}


async def contents(memory):
    statuses = ("active", "forgotten", "pending")
    listed = [
        m for s in statuses for m in await memory.list_memories(status=s, all_scopes=True, as_of="2026-06-17")
    ]
    return to_json(
        {
            "memories": listed,
            "preferences": [await memory.preferences(user) for user in (None, "an", "Đức/2")],
            "graph": await memory.graph(history=True, all_scopes=True),
        }
    )


def holds(now, then):
    """Later versions may add fields."""
    if isinstance(then, dict):
        return all(holds(now[key], value) for key, value in then.items())
    if isinstance(then, list):
        return len(now) == len(then) and all(map(holds, now, then))
    return now == then


@pytest.mark.parametrize("release", RELEASES)
def test_no_name_is_gone(release):
    assert pairs((HERE / f"names_{release}.txt").read_text().splitlines()) - pairs(names()) == set()


@pytest.mark.parametrize("release", RELEASES)
def test_program_runs(tmp_path, monkeypatch, release):
    monkeypatch.setenv("MEMWEAVE_REQUIRE_USER", "false")  # the changelog's step for its writes with no user
    program = (HERE / f"program_{release}.py").read_text(encoding="utf-8")
    assert "passed" in run_python(program, HERE / f"workspace_{release}", tmp_path / "copy")


@pytest.mark.usefixtures("each_backend")
@pytest.mark.parametrize("release", RELEASES)
async def test_workspace_opens_whole_and_unchanged(folder, open_memory, release, caplog):
    shutil.copytree(HERE / f"workspace_{release}", folder.root, dirs_exist_ok=True)
    before, memory = folder.snapshot(), await open_memory()
    then = json.loads((HERE / f"workspace_{release}.json").read_bytes())
    assert holds(await contents(memory), then)
    assert folder.snapshot() == before and caplog.text == ""

    said = [{"role": "user", "content": "I fired the kiln.", "timestamp": "2026-06-01T10:00"}]
    assert (await memory.learn(said, user="an", conversation="turns")).messages_skipped == 1
    [proposal] = await memory.list_memories(status="pending", user="an")
    await memory.approve(proposal.id, user="an")
    assert [link.target for link in (await memory.graph("An", user="an")).relations] == ["Bến Nghé"]
