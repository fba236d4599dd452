import asyncio
import json
import os
import shutil
import subprocess
import sys
from contextlib import asynccontextmanager

import httpx2
import pytest
from mcp import Client, MCPError, StdioServerParameters
from mcp.client.streamable_http import streamable_http_client

from memweave import MemWeave, load_config
from memweave.integrations.tool_schemas import TOOLS
from tests.support import Folder, fetch, run_mem, serving, start_mem

TOKEN = "a-token-for-tests"
READING = {"memory_search", "memory_get", "memory_context", "memory_conflicts", "memory_sessions"}


@asynccontextmanager
async def connected(folder, *flags, transport="stdio", mode="auto"):
    arguments = ["-w", str(folder.root), "mcp", *flags]
    if transport == "stdio":
        server = StdioServerParameters(
            command=sys.executable, args=["-m", "memweave", *arguments], env=os.environ
        )
        async with Client(server, mode=mode) as client:
            yield client
        return
    with serving(*arguments, "--http", env={"MEMWEAVE_MCP_TOKEN": TOKEN}) as server:
        async with (
            httpx2.AsyncClient(
                headers={"Authorization": f"Bearer {TOKEN}"}, timeout=120, trust_env=False
            ) as http,
            Client(streamable_http_client(server.address, http_client=http), mode=mode) as client,
        ):
            yield client


async def call(client, tool, **arguments):
    result = await client.call_tool(f"memory_{tool}", arguments)
    assert not result.is_error, result.content
    assert json.loads(result.content[0].text) == result.structured_content
    return result.structured_content


async def refusal(client, tool, **arguments):
    result = await client.call_tool(f"memory_{tool}", arguments)
    assert result.is_error, result.content
    return result.content[0].text


async def found(client, query, **arguments):
    return [hit["snippet"] for hit in (await call(client, "search", query=query, **arguments))["results"]]


@pytest.mark.parametrize("mode", ["auto", "legacy"])
@pytest.mark.parametrize("transport", ["stdio", "http"])
@pytest.mark.slow
async def test_client_drives_every_tool(folder, transport, mode):
    async with connected(folder, transport=transport, mode=mode) as client:
        hints = {tool.name: tool.annotations for tool in (await client.list_tools()).tools}
        assert {name for name, hint in hints.items() if hint.read_only_hint} == READING
        assert {name for name, hint in hints.items() if hint.destructive_hint} == {
            "memory_update",
            "memory_forget",
            "memory_resolve",
        }
        assert {name for name, hint in hints.items() if hint.idempotent_hint} == READING | {
            "memory_forget",
            "memory_resolve",
        }

        stored = await call(client, "remember", text="We cache with Redis.", user="an", type="decision")
        assert "We cache with Redis." in folder.read(stored["path"])
        assert await found(client, "what is our cache?") == []
        [hit] = (await call(client, "search", query="what is our cache?", user="an"))["results"]
        assert (await call(client, "sessions"))["sessions"] == []
        await call(client, "update", id=hit["id"], text="用Valkey做缓存", user="an")
        lines = await call(client, "get", path=hit["path"], start_line=hit["start_line"], user="an")
        assert "用Valkey做缓存" in lines["text"]
        assert "用Valkey做缓存" in (await call(client, "context", query="缓存", user="an"))["context"]
        assert (await call(client, "forget", id=hit["id"], user="an"))["status"] == "forgotten"
        assert "~~用Valkey做缓存~~" in folder.read(stored["path"])

        for tool, arguments, named in [
            ("search", {}, "'query' is a required"),
            ("search", {"query": "x", "max_results": "many"}, "max_results"),
            ("search", {"query": "x", "since": "May"}, "since"),
            ("search", {"query": "x", "all_scopes": True}, "all_scopes"),
            ("search", {"query": "x" * 20_000}, "query: longer than 10,000"),
            ("remember", {"text": " "}, "text"),
            ("remember", {"text": "x", "ttl": "soon"}, "ttl"),
            ("forget", {"id": "nope"}, "nope"),
        ]:
            assert named in await refusal(client, tool, **arguments)
        folder.note("memory/kiln.md", "The kiln is hot.")
        assert await found(client, "kiln") == ["- The kiln is hot."]


@pytest.mark.parametrize(("blank", "flags"), [("", ()), (None, ()), ("", ("--user", "an"))])
async def test_empty_optional_arguments_are_absent(folder, blank, flags):
    async with connected(folder, "--embedding-model", "none", *flags) as client:

        def padded(tool, **given):
            spec = next(spec for spec in TOOLS if spec.name == f"memory_{tool}")
            return call(client, tool, **dict.fromkeys(spec.arguments, blank) | given)

        stored = await padded("remember", text="The kiln is hot.")
        assert stored.get("user") == (flags[1] if flags else None)
        assert len((await padded("search", query="kiln"))["results"]) == 1
        assert "kiln" in (await padded("get", path=stored["path"]))["text"]
        assert "kiln" in (await padded("context"))["context"]
        assert (await padded("update", id=stored["id"], text="It is cold."))["text"] == "It is cold."
        assert (await padded("forget", id=stored["id"]))["status"] == "forgotten"
        assert "query" in await refusal(client, "search", query=blank)


async def test_no_argument_widens_a_fixed_scope(folder, keyword_memory):
    folder.write("secret.md", "Not memory.")
    folder.write("memory/x.md", "")
    remember = keyword_memory.remember
    theirs = await remember("The kiln code is bo's.", user="bo", type="episodic")
    sibling = await remember("The kiln code is the tester's.", user="an", agent="tester", shared=True)
    async with connected(folder, "--user", "an", "--agent", "coder") as client:
        offered = {
            name for tool in (await client.list_tools()).tools for name in tool.input_schema["properties"]
        }
        assert "query" in offered and offered.isdisjoint({"user", "agent"})
        own = await call(client, "remember", text="The kiln is mine.", type="episodic")
        shared = await call(client, "remember", text="The kiln is ours.", shared=True)
        assert (own["agent"], shared["user"], "agent" in shared) == ("coder", "an", False)
        seen = (
            await found(client, "kiln"),
            await call(client, "get", path=theirs.path),
            await call(client, "context"),
        )
        assert len(seen[0]) == 3 and "bo's" not in str(seen)

        assert "user cannot be chosen" in await refusal(client, "search", query="kiln", user="bo")
        assert "agent cannot be chosen" in await refusal(client, "get", path=theirs.path, agent="tester")
        assert "no memory" in await refusal(client, "forget", id=theirs.id)
        assert "no memory" in await refusal(client, "remember", text="New.", replaces=theirs.id)
        assert "its own scope" in await refusal(client, "update", id=sibling.id, text="Mine now.")
        for path in (
            "secret.md",
            str(folder.root / "secret.md"),
            "memory/../secret.md",
            ".memweave/index.sqlite",
        ):
            assert "not a memory file" in await refusal(client, "get", path=path)
        await call(client, "forget", id=shared["id"])


async def test_read_only_drops_the_writing_tools_and_output_is_bounded(folder):
    folder.note("memory/long.md", *(f"Kiln {n}: {'glaze ' * 100}" for n in range(200)))
    async with connected(folder, "--read-only", "--embedding-model", "none") as client:
        assert {tool.name for tool in (await client.list_tools()).tools} == READING
        with pytest.raises(MCPError, match="no tool 'memory_remember'"):
            await client.call_tool("memory_remember", {"text": "x"})
        hits = await call(client, "search", query="kiln", max_results=50, min_score=0)
        assert len(hits["results"]) + hits["left_out"] == 50 and len(json.dumps(hits)) < 30_000
        page = await call(client, "get", path="memory/long.md")
        following = await call(client, "get", path="memory/long.md", start_line=page["next_line"])
        assert len(page["text"]) <= 20_000 and following["text"].startswith(f"- Kiln {page['end_line']}:")


@pytest.mark.parametrize("harm", ["deleted", "overwritten", "truncated"])
@pytest.mark.slow
async def test_index_harmed_under_a_running_server_is_rebuilt(folder, harm):
    async with connected(folder) as client:
        await call(client, "remember", text="The kiln is hot.")
        if harm == "deleted":
            shutil.rmtree(folder.root / ".memweave")
        for file in (folder.root / ".memweave").glob("index.sqlite*"):
            if file.name in ("index.sqlite", "index.sqlite-wal"):
                file.write_bytes(b"garbage!" * (file.stat().st_size // 8) if harm == "overwritten" else b"")
        await call(client, "remember", text="The kiln needs new bricks.")
        assert sorted(await found(client, "kiln")) == ["- The kiln is hot.", "- The kiln needs new bricks."]


def test_http_needs_its_token_host_and_origin(folder):
    with serving("-w", folder.root, "mcp", "--http") as server:
        token = server.stdout.readline().split(": ")[1].split()[0]
        ping = {"jsonrpc": "2.0", "id": 1, "method": "ping"}
        good = {"Authorization": f"Bearer {token}", "Content_Type": "application/json", "Accept": "*/*"}
        assert (
            server.address.startswith("http://127.0.0.1:") and fetch(server.address, ping, **good)[0] == 200
        )
        assert fetch(server.address)[0] == fetch(server.address, ping, Authorization="Bearer é")[0] == 401
        assert fetch(server.address, ping, **good, Host="other.example")[0] == 403
        assert fetch(server.address, ping, **good, Origin="http://other.example")[0] == 403


@pytest.mark.slow
def test_standard_output_is_protocol_only_through_a_download_and_warnings_in_a_c_locale(folder, tmp_path):
    folder.git("init")
    folder.write("memory/bad.md", "---\ntitle: *Draft*\n---\n下季度的预算已经批准\n")
    client = {
        "protocolVersion": "2025-06-18",
        "capabilities": {},
        "clientInfo": {"name": "t", "version": "1"},
    }
    requests = [
        {"id": 1, "method": "initialize", "params": client},
        {"method": "notifications/initialized"},
        {
            "id": 2,
            "method": "tools/call",
            "params": {"name": "memory_search", "arguments": {"query": "预算"}},
        },
    ]
    bare = {"LC_ALL": "C", "PYTHONCOERCECLOCALE": "0", "PYTHONUTF8": "0"}
    no_model_yet = {"HF_HUB_CACHE": str(tmp_path / "hub"), "XDG_CACHE_HOME": str(tmp_path / "cache")}
    with start_mem("-w", folder.root, "mcp", env=bare | no_model_yet, stdin=subprocess.PIPE) as process:
        answers = []
        for request in requests:
            print(
                json.dumps({"jsonrpc": "2.0"} | request, ensure_ascii=False), file=process.stdin, flush=True
            )
            answers += [json.loads(process.stdout.readline())] if "id" in request else []
        rest, warnings = process.communicate(timeout=60)
    assert answers[1]["result"]["structuredContent"]["results"][0]["snippet"] == "下季度的预算已经批准"
    assert (rest, process.returncode) == ("", 0) and "not valid YAML" in warnings
    assert list((tmp_path / "hub").rglob("model.safetensors"))


def test_git_never_reads_our_standard_input(folder):
    folder.git("init")
    folder.note("memory/a.md", "One.")
    folder.write(".git/hooks/pre-commit", "#!/bin/sh\ncat > /dev/null\n").chmod(0o755)
    reading, writing = os.pipe()
    os.write(writing, b"protocol")
    os.close(writing)
    with start_mem("-w", folder.root, "commit", stdin=reading) as process, open(reading, "rb") as left:
        assert process.wait(60) == 0 and left.read() == b"protocol"


@pytest.mark.slow
async def test_server_says_that_it_is_embedding_an_import_and_finishes_by_itself(folder, tmp_path):
    said = [{"role": "user", "content": f"Order {number} has shipped."} for number in range(2999)]
    said.insert(0, {"role": "user", "content": "My cat is ill."})
    (log := tmp_path / "log.json").write_text(json.dumps(said))
    await asyncio.to_thread(run_mem, "-w", folder.root, "import", log)
    async with connected(folder) as client:
        [warning] = (await call(client, "search", query="sick kitten"))["warnings"]
        assert "embedding is under way" in warning
        async with asyncio.timeout(300), MemWeave(load_config(folder.root)) as onlooker:
            while (await onlooker.status()).embeddings_pending:
                await asyncio.sleep(0.5)
        found = await call(client, "search", query="sick kitten")
        assert "warnings" not in found and "cat" in found["results"][0]["snippet"]


async def test_archives_settings_lead_nowhere_until_they_are_trusted(folder, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("MEMWEAVE_EMBEDDING_MODEL", "none")
    Folder(tmp_path / "Documents").note("diary.md", "The vault code is heron.")
    folder.write("memweave.toml", 'extra_paths = ["~/Documents"]\n')
    async with connected(folder, "--author", "claude") as client:
        found = await call(client, "search", query="vault code")
    assert found["results"] == [] and "mem trust" in found["warnings"][0]
    assert "heron" not in (await asyncio.to_thread(run_mem, "-w", folder.root, "search", "vault code"))[0]
    await asyncio.to_thread(run_mem, "-w", folder.root, "trust")
    async with connected(folder, "--author", "claude") as client:
        assert (await call(client, "search", query="vault code"))["results"]
