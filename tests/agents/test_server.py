"""The MCP server as `mem setup` registers it: signed writes, the right workspace, and distilling."""

import asyncio
import json
import os
import signal
import subprocess
import sys
import time
from contextlib import asynccontextmanager
from pathlib import Path

import pytest
from mcp import ClientSession, StdioServerParameters, stdio_client

from memweave import ConfigError
from memweave.agents.hook import read_faults
from memweave.integrations.tools import MemoryTools
from tests.agents.conftest import Project, Talk
from tests.support import Folder, run_cli, start_mem

pytestmark = pytest.mark.usefixtures("no_model")

FACTS = json.dumps({"facts": [{"text": "The staging database is tortoise.", "message": 0}]})


@asynccontextmanager
async def tools_of(entry, folder):
    server = StdioServerParameters(
        command=entry["command"], args=entry["args"], cwd=folder, env=dict(os.environ)
    )
    async with stdio_client(server) as streams, ClientSession(*streams) as session:
        await session.initialize()

        async def call(name, **arguments):
            result = await session.call_tool(f"memory_{name}", arguments)
            assert not result.is_error, result.content
            return result.structured_content

        yield call


async def cli(*arguments):
    return await asyncio.to_thread(run_cli, *arguments)


@pytest.fixture
def stand_in(tmp_path, monkeypatch):
    """A program named claude that runs these lines of Python."""

    def install(code):
        Folder(tmp_path / "bin").write("claude", f"#!{sys.executable}\nimport os, sys, time\n{code}\n").chmod(
            0o755
        )
        monkeypatch.setenv("PATH", f"{tmp_path / 'bin'}")

    return install


def until(condition):
    deadline = time.monotonic() + 60
    while not (value := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.1)
    return value


@pytest.mark.usefixtures("each_backend")
async def test_a_persons_agents_share_one_memory_and_each_signs_its_lines(mw):
    claude, codex = (MemoryTools(mw, author=name) for name in ("claude", "codex"))
    old = await claude.call("memory_remember", {"text": "The cache is Redis."})
    new = await codex.call("memory_remember", {"text": "The cache is Valkey."})
    await codex.call("memory_resolve", {"old": old["id"], "new": new["id"], "replace": True})
    await claude.call("memory_update", {"id": new["id"], "text": "The cache is Valkey 8."})
    [now] = await mw.list_memories()
    assert (now.text, now.author, now.via, now.agent) == ("The cache is Valkey 8.", "claude", "agent", None)
    assert (await codex.call("memory_search", {"query": "cache"}))["results"][0]["via"] == "agent"
    assert "agent" not in claude.specs["memory_search"].arguments
    with pytest.raises(ConfigError, match="its own name"):
        await mw.remember("Forged.", agent="one", shared=True, author="other")
    with pytest.raises(ConfigError, match="via must be"):
        await mw.remember("Forged.", via="person")


@pytest.mark.slow
@pytest.mark.usefixtures("each_backend")
async def test_global_server_keeps_projects_apart_and_sees_common_memory(home, project, tmp_path):
    await cli("setup", "claude", "--global")
    await cli("remember", "Every cache needs a limit.", "-w", home.root / ".memweave/default")
    entry, other = (
        json.loads(home.read(".claude.json"))["mcpServers"]["memweave"],
        Project(tmp_path / "other"),
    )
    for folder, text in ((project, "The cache is Valkey."), (other, "The cache is Memcached.")):
        async with tools_of(entry, folder.root) as call:
            await call("remember", text=text)
            found = (await call("search", query="cache", min_score=0))["results"]
        assert {hit["snippet"] for hit in found} == {f"- {text}", "- Every cache needs a limit."}
        assert list(folder.snapshot()) == ["README.md"] and not (folder.root / ".memweave").exists()


@pytest.mark.slow
def test_server_distils_finished_conversations_once(project, stand_in, tmp_path):
    run_cli("setup", "claude", "--distill", "agent")
    stand_in(f"open({str(tmp_path / 'asked')!r}, 'a').write(sys.stdin.read()); print({FACTS!r})")
    for agent, name in (("claude", "finished"), ("claude", "running"), ("codex", "foreign")):
        talk = Talk(agent, project.root, name)
        talk.exchange(f"This talk is {name}.")
        talk.send("end" if name != "running" else "Moonrise")
    arguments = ["mcp", "--author", "claude", "--if-set-up"]
    with start_mem(*arguments, stdin=subprocess.PIPE) as server:
        until(lambda: any(b"distilled" in file.read_bytes() for file in project.root.rglob("*.chat.md")))
        assert server.communicate(timeout=60) == ("", "")
    asked = (tmp_path / "asked").read_text()
    assert "is finished" in asked and "running" not in asked and "foreign" not in asked
    [fact] = run_cli("list", "--status", "pending", "--json").json()
    assert (fact["via"], fact["origin"]) == ("model", "finished#0") and read_faults() == []
    assert "tortoise" not in Talk("claude", project.root, "next").start()
    assert run_cli("distill", "--with", "claude", "--json").json()["conversations"] == 2
    assert run_cli("distill", "--with", "claude", "--json").json()["conversations"] == 0


@pytest.mark.slow
@pytest.mark.parametrize("ending", ["input", "kill"])
def test_agent_that_is_asked_ends_with_the_server(project, stand_in, tmp_path, ending):
    run_cli("setup", "claude")
    stand_in(f"os.symlink(str(os.getpid()), {str(tmp_path / 'pid')!r}); time.sleep(100)")
    (talk := Talk("claude", project.root)).exchange("Hello.")
    talk.send("end")
    with start_mem("mcp", "--author", "claude", "--distill", "agent", stdin=subprocess.PIPE) as server:
        until((tmp_path / "pid").is_symlink)
        server.send_signal(signal.SIGKILL) if ending == "kill" else server.stdin.close()
        server.wait(60)
    child = Path("/proc", os.readlink(tmp_path / "pid"), "cmdline")
    assert until(lambda: not child.exists() or not child.read_bytes())


@pytest.mark.parametrize(
    ("code", "cause"),
    [
        ("print('I would rather not.')", "not a whole JSON object"),
        ("sys.exit('Please log in')", "Please log in"),
    ],
)
def test_failed_distilling_says_why_and_can_be_repeated(project, stand_in, code, cause):
    run_cli("setup", "claude")
    Talk("claude", project.root).exchange("Hello.")
    assert "needs a language model" in run_cli("distill", status=1).stderr
    stand_in(code)
    assert cause in run_cli("distill", "--with", "claude", status=1).output
    stand_in(f"print({FACTS!r})")
    assert "1 pending fact from 1 conversation" in run_cli("distill", "--with", "claude").stdout


@pytest.mark.parametrize("flag", ["--if-set-up", "--global"])
async def test_the_tools_can_be_turned_off_for_one_run(project, flag):
    async def offered(**variables):
        arguments = ["-m", "memweave", "mcp", "--author", "claude", flag]
        server = StdioServerParameters(
            command=sys.executable, args=arguments, cwd=project.root, env={**os.environ, **variables}
        )
        async with stdio_client(server) as streams, ClientSession(*streams) as session:
            await session.initialize()
            return (await session.list_tools()).tools

    await cli("setup", "claude")
    assert await offered() and not await offered(MEMWEAVE_NO_TOOLS="1")
