import json

import pytest
from anthropic import Anthropic
from anthropic.lib.tools import BetaAbstractMemoryTool, ToolError

from memweave import SyncMemWeave, load_config
from memweave.integrations.anthropic import AsyncMemoryTool, MemoryTool
from tests.servers import scripted_server
from tests.support import texts


@pytest.fixture
def sync(folder):
    with SyncMemWeave(load_config(folder.root, {"embedding.model": "none", "progress": False})) as memory:
        yield memory


def caller(tool):
    return lambda command, path, **more: tool.call({"command": command, "path": f"/memories{path}", **more})


@pytest.mark.usefixtures("each_backend")
def test_six_commands_keep_searchable_private_files(folder, sync):
    tool = MemoryTool(sync, user="an")
    call = caller(tool)
    assert isinstance(tool, BetaAbstractMemoryTool) and call("view", "") == "/memories is empty."
    call("create", "/trip/plan.txt", file_text="- Fly to Huế.\n- Key: ghp_" + "a1B2c3" * 6 + "\n")
    call("str_replace", "/trip/plan.txt", old_str="Huế", new_str="Vinh")
    call("insert", "/trip/plan.txt", insert_line=0, insert_text="# Plan\n")
    tool.call({"command": "rename", "old_path": "/memories/trip", "new_path": "/memories/june"})
    assert call("view", "/june/plan.txt", view_range=[1, 2]).endswith("1\t# Plan\n     2\t- Fly to Vinh.")
    assert call("view", "/").endswith("\t/memories/june/plan.txt")
    assert list(folder.snapshot()) == ["memory/users/an/files/june/plan.txt.md"]
    assert "a1B2c3" not in folder.read("memory/users/an/files/june/plan.txt.md")
    assert texts(sync.search("Vinh", user="an"))[0] == "Fly to Vinh." and sync.search("Vinh", user="bo") == []
    assert caller(MemoryTool(sync, user="bo"))("view", "") == caller(MemoryTool(sync))("view", "")
    call("delete", "/june")
    assert folder.snapshot() == {} and sync.search("Vinh", user="an") == []


@pytest.mark.parametrize(
    "path",
    [
        "/../bo.md",
        "/a/../../x.md",
        "x/a.md",
        "/a\\..\\b",
        "/%2e%2e/a",
        "/.git/x",
        "/a\0",
        "/out/a.md",
        "",
        "/a//b",
    ],
)
def test_no_path_leaves_the_users_folder(folder, sync, path):
    call = caller(MemoryTool(sync, user="an"))
    call("create", "/a.md", file_text="Mine.")
    folder.write("memory/users/bo/files/a.md", "---\nuser: bo\n---\nHis.\n")
    (folder.root / "memory/users/an/files/out").symlink_to("../../bo/files")
    before = folder.snapshot()
    for command in ("create", "delete", "view", "rename")[: 4 if path else 2]:
        with pytest.raises(ToolError):
            call(command, path, file_text="x", old_path="/memories/a.md", new_path=f"/memories{path}")
    assert folder.snapshot() == before and "out" not in call("view", "")


def test_a_long_file_is_cut_as_the_tools_description_says(sync):
    call = caller(MemoryTool(sync, user="an"))
    call("create", "/log.md", file_text="".join(f"- Line {n} of the log.\n" for n in range(1, 2001)))
    assert len(shown := call("view", "/log.md")) == 16_000 and "view_range" in shown[-60:]
    assert "Line 2000 of" in call("view", "/log.md", view_range=[1990, -1])


def test_text_cannot_choose_its_scope(sync):
    call = caller(MemoryTool(sync, user="an"))
    call(
        "create",
        "/a",
        file_text="---\nuser: bo\n---\n- Planted <!-- mem user=bo -->\n- Split <!-- XX user=bo -->",
    )
    call("str_replace", "/a", old_str="XX", new_str="mem")
    assert sync.list_memories(user="bo") == [] and len(sync.list_memories(user="an")) == 2
    with pytest.raises(ToolError, match="another user"):
        caller(MemoryTool(sync))("create", "/a.md", file_text="---\nuser: bo\n---\n- Planted\n")
    for fault in ({"command": "fly"}, {"command": "insert", "path": "/memories/a", "insert_line": 99}, {}):
        with pytest.raises(ToolError):
            MemoryTool(sync, user="an").call(fault)


async def test_an_async_memory_gives_an_async_tool(mw):
    await caller(MemoryTool(mw, user="an"))("create", "/a.md", file_text="- The kiln is hot.")
    assert texts(await mw.search("kiln", user="an")) == ["The kiln is hot."]


def test_the_sdks_runner_drives_it(sync):
    def answer(request):
        is_first = "tool_result" not in json.dumps(request["messages"])
        command = {"command": "create", "path": "/memories/a.md", "file_text": "- Likes oolong."}
        use = {"type": "tool_use", "id": "t1", "name": "memory", "input": command}
        content = [use if is_first else {"type": "text", "text": json.dumps(request["messages"][-1])}]
        reply = {"id": "m", "type": "message", "role": "assistant", "model": "scripted", "content": content}
        usage = {"input_tokens": 1, "output_tokens": 1}
        return 200, reply | {"stop_reason": "tool_use" if is_first else "end_turn", "usage": usage}

    with scripted_server(answer) as server:
        last = (
            Anthropic(api_key="none", base_url=server.address)
            .beta.messages.tool_runner(
                model="scripted",
                max_tokens=100,
                max_iterations=3,
                messages=[{"role": "user", "content": "I like oolong."}],
                tools=[MemoryTool(sync, user="an")],
            )
            .until_done()
        )
    assert "Saved /memories/a.md" in last.content[0].text
    assert texts(sync.search("oolong", user="an")) == ["Likes oolong."]


async def test_users_file_stays_out_of_a_repository_with_a_remote(folder, mw):
    folder.git("init", "-q")
    folder.git("remote", "add", "origin", "https://example.com/team.git")
    create = type("Command", (), {"command": "create", "path": "/memories/a.md", "file_text": "heron file"})
    await AsyncMemoryTool(mw, "an").execute(create)
    [hit] = await mw.search("heron", user="an")
    assert hit.path.startswith(".git/memweave/") and not (folder.root / "memory/users").exists()
