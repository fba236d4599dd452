import json
import os
import shutil
import tomllib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from memweave.agents.adapters import ADAPTERS
from memweave.agents.settings_files import JsonText
from memweave.agents.setup import hook_entries
from memweave.core.names import AGENTS, IMPORT_FORMATS
from memweave.integrations.guidance import SKILL
from memweave.transcripts.formats import FORMATS
from tests.agents.conftest import Talk, through_shell
from tests.support import REPOSITORY, Folder, run_cli

pytestmark = pytest.mark.usefixtures("no_model")

THEIR_HOOK = '{"matcher": "", "hooks": [{"type": "command", "command": "say done"}]}'
SETTINGS = [
    (
        "claude",
        ".claude/settings.json",
        f'{{\n    "hooks": {{\n        "Stop": [{THEIR_HOOK}]\n    }},\n    "é": 1.50\n}}',
    ),
    ("claude", ".claude/settings.json", '\ufeff{\r\n\t"hooks": {"Stop": []}\r\n}\r\n'),
    ("claude", ".claude/settings.json", "{}\n"),
    ("claude", ".claude/settings.json", ""),
    ("claude", ".mcp.json", '{"mcpServers":{"db":{"command":"x"}}}'),
    ("claude", ".mcp.json", '{\n  "mcpServers": {\n  }\n}\n'),
    (
        "gemini",
        ".gemini/settings.json",
        '// mine\n{\n  "url": "http://x/*y*/" // why\n  /* "hooks": {} */\n}\n',
    ),
    ("gemini", ".gemini/settings.json", "{ // none yet\n}"),
    ("cursor", ".cursor/hooks.json", '{"version": 1}'),
    ("cursor", ".cursor/hooks.json", '{"version": 1, "hooks": {"stop": [{"command": "say done"}]}}'),
    ("codex", ".codex/config.toml", '# mine\nmodel = "m"  # why\n\n[mcp_servers.db]\ncommand = "x"'),
    ("codex", ".codex/config.toml", '\ufeffmodel = "m"\r\n\r\n# the end\r\n'),
    ("codex", ".codex/config.toml", 'mcp_servers = {db = {command = "x"}}\n'),
]


def settings_in(folder):
    return {
        path: data
        for path, data in folder.snapshot().items()
        if path.startswith(".") and ".memweave" not in path
    }


def hook_command(file):
    hooks = json.loads(file.read_text("utf-8-sig"))["hooks"]
    entry = hooks.get("SessionStart", hooks.get("sessionStart"))[-1]
    return entry.get("hooks", [entry])[0]["command"]


def test_command_line_offers_every_agent_and_format():
    assert (tuple(ADAPTERS), tuple(FORMATS)) == (AGENTS, IMPORT_FORMATS)


@pytest.mark.parametrize("everywhere", [False, True], ids=["project", "global"])
@pytest.mark.parametrize("agent", AGENTS)
def test_setup_registers_once_and_remove_leaves_no_trace(home, project, agent, everywhere):
    flags, folder = ["--global"] * everywhere, home if everywhere else project
    planned = run_cli("setup", agent, *flags, "--dry-run", "--json").json()
    assert list(project.snapshot()) == ["README.md"] and list(home.root.iterdir()) == []
    done = run_cli("setup", agent, *flags, "--json").json()
    assert done["changed"] == planned["changed"] and len(done["changed"]) == (3 if agent == "gemini" else 4)
    assert all(map(os.path.exists, done["changed"])) and done["capture"] and done["approval"]
    before = folder.snapshot()
    said = run_cli("setup", agent, *flags).stdout
    assert folder.snapshot() == before and "Nothing had to change" in said
    assert "/chats, and never committed" in said and done["approval"] in said
    run_cli("setup", agent, *flags, "--remove")
    assert {path.name for path in folder.root.glob(".*")} - {".git"} == {".memweave"}
    assert run_cli("setup", agent, *flags, "--remove", "--json").json()["changed"] == {}


@pytest.mark.parametrize(("agent", "path", "text"), SETTINGS, ids=range(len(SETTINGS)))
def test_everything_else_in_the_files_stays_byte_for_byte(project, agent, path, text):
    project.write(path, text)
    run_cli("setup", agent)
    new = project.read(path)
    remaining = iter(new)
    assert all(character in remaining for character in text) and "mem" in new
    assert ("\r" in text) == (new.count("\r\n") == new.count("\n") > 0)
    assert run_cli("setup", agent, "--json").json()["changed"] == {}
    run_cli("setup", agent, "--remove")
    assert settings_in(project) == {path: text.encode()}


def test_skill_stays_while_an_agent_reads_it_and_once_the_user_has_made_it_their_own(project):
    path = ".agents/skills/memweave/SKILL.md"
    for agent in ("codex", "gemini"):
        run_cli("setup", agent)
    run_cli("setup", "codex", "--remove")
    assert project.read(path).startswith(SKILL)
    project.write(path, SKILL + "Our own advice.\n")
    run_cli("setup", "gemini")
    run_cli("setup", "gemini", "--remove")
    assert project.read(path) == SKILL + "Our own advice.\n"


def test_what_the_user_added_after_setup_stays(project):
    for agent in ("claude", "codex"):
        run_cli("setup", agent)
    settings = json.loads(project.read(".claude/settings.json"))
    settings["hooks"]["Stop"][0]["hooks"].append({"type": "command", "command": "say done"})
    project.write(".claude/settings.json", json.dumps(settings))
    extra = '\n[mcp_servers.memweave.env]\nA = "1"\n\n[other]\nb = 2\n'
    project.write(".codex/config.toml", project.read(".codex/config.toml") + extra)
    run_cli("setup", "codex", "--distill", "agent")
    server = tomllib.loads(project.read(".codex/config.toml"))["mcp_servers"]["memweave"]
    assert server["env"] == {"A": "1"} and server["args"] == [
        "mcp",
        "--author",
        "codex",
        "--distill",
        "agent",
    ]
    assert run_cli("setup", "codex", "--json").json()["changed"] == {}
    for agent in ("claude", "codex"):
        run_cli("setup", agent, "--remove")
    assert json.loads(project.read(".claude/settings.json")) == {
        "hooks": {"Stop": [{"hooks": [{"type": "command", "command": "say done"}]}]}
    }
    assert tomllib.loads(project.read(".codex/config.toml")) == {"other": {"b": 2}}


def test_server_that_the_user_wrote_is_kept(project):
    own = project.write(
        ".mcp.json", '{"mcpServers": {"memweave": {"command": "mem", "args": ["mcp", "-w", "x"]}}}'
    )
    before = own.read_bytes()
    assert "setup did not write" in run_cli("setup", "claude").stdout
    run_cli("setup", "claude", "--remove")
    assert own.read_bytes() == before


@pytest.mark.parametrize(
    ("agent", "path", "text", "cause"),
    [
        ("claude", ".mcp.json", '{"a": 1,}', "line 1"),
        ("claude", ".claude/settings.json", "{\n// no comments here\n}", "line 2"),
        ("claude", ".claude/settings.json", "[]", "an object"),
        ("claude", ".claude/settings.json", '{"hooks": []}', "hooks must be an object"),
        ("claude", ".claude/settings.json", '{"hooks": {"Stop": null}}', "hooks.Stop must be a list"),
        ("gemini", ".gemini/settings.json", "{}".encode("utf-16"), "UTF-8"),
        ("codex", ".codex/config.toml", "model = ", "not valid TOML"),
        ("codex", ".codex/config.toml", "mcp_servers = 5", "must be a table"),
    ],
)
def test_file_that_cannot_be_parsed_is_refused_and_nothing_is_written(project, agent, path, text, cause):
    project.write(path, text)
    before = project.snapshot()
    said = run_cli("setup", agent, status=1).stderr
    assert path in said and cause in said and project.snapshot() == before


def test_cloned_link_does_not_lead_setup_outside(project, tmp_path):
    os.symlink(Folder(tmp_path / "outside").root, project.root / ".claude")
    project.git("add", "-A")
    project.git("remote", "add", "origin", str(tmp_path / "origin"))
    assert "mem trust" in run_cli("setup", "claude", status=1).stderr
    assert list((tmp_path / "outside").iterdir()) == []


def test_setup_in_a_subfolder_is_for_the_repository_and_the_home_is_no_project(home, project, monkeypatch):
    monkeypatch.chdir(project.write("src/a.py", "").parent)
    assert run_cli("setup", "claude", "--json").json()["project"] == str(project.root)
    monkeypatch.chdir(home.root)
    assert "--global" in run_cli("setup", "claude", status=1).stderr


@pytest.mark.slow
@pytest.mark.parametrize("agent", AGENTS)
def test_registered_command_runs_with_no_path_and_any_folder_name(project, tmp_path, agent):
    notes = Folder(tmp_path / "it's $(my) notes")
    notes.note("MEMORY.md", "Never push to main.")
    run_cli("setup", agent, "-w", notes.root)
    command, event = (
        hook_command(ADAPTERS[agent].files(project.root)[0]),
        Talk(agent, project.root).payload("start"),
    )
    assert "Never push to main." in through_shell(command, event, tmp_path, PATH="").stdout
    assert through_shell(f"/gone{command}", event, tmp_path).returncode == 0
    assert not (project.root / "memory").exists()


@pytest.mark.slow
def test_doctor_tries_the_whole_chain(project, tmp_path, monkeypatch):
    def found(status=0):
        findings = run_cli("doctor", "--json", status=status).json()
        return [f"{f['status']}: {f['message']}" for f in findings if f["check"] in ("cursor", "hooks")]

    run_cli("setup", "cursor")
    hooks, waiting, server = found()
    assert hooks.startswith("ok: the hooks reach") and server == "ok: the MCP server offers 8 tools"
    assert waiting.startswith("warning: Cursor has not run a hook here yet") and project.chats() == []
    Talk("cursor", project.root).start()
    assert found()[1].startswith("ok: Cursor last ran a hook")

    pulled = project.read(".cursor/hooks.json").replace("|| true", "; touch ran")
    project.write(".cursor/hooks.json", pulled)
    assert "has changed or gone" in found(1)[0] and not (project.root / "ran").exists()
    monkeypatch.setattr("memweave.agents.setup.program", lambda: ["/gone/mem"])
    run_cli("setup", "cursor")
    hooks, server = found(1)
    assert "does not work" in hooks and "does not start" in server

    monkeypatch.chdir(shutil.move(project.root, tmp_path / "moved"))
    assert "does not work" in found(1)[0]  # the record has moved with the project
    shutil.rmtree(".git/memweave")  # a clone has none
    assert found() == ["warning: this project has hooks that were not set up here; run `mem setup cursor`"]
    run_cli("setup", "cursor", "--remove")
    assert not (tmp_path / "moved/.cursor").exists()


def test_plugin_holds_what_setup_would_write(home, project):
    def read(path):
        return json.loads((REPOSITORY / path).read_bytes())

    [listed] = read(".claude-plugin/marketplace.json")["plugins"]
    plugin = listed["source"]
    assert read(f"{plugin}/.claude-plugin/plugin.json")["name"] == listed["name"] == "memweave"
    entries = hook_entries(ADAPTERS["claude"], ["mem", "hook", "claude", "--plugin"])
    assert read(f"{plugin}/hooks/hooks.json") == {"hooks": {name: [entry] for name, entry in entries.items()}}
    assert (REPOSITORY / plugin / "skills/memweave/SKILL.md").read_text("utf-8") == SKILL
    server = {"command": "mem", "args": ["mcp", "--author", "claude", "--global"]}
    assert read(f"{plugin}/.mcp.json") == {"mcpServers": {"memweave": server}}

    Talk("claude", project.root, "a", "--plugin").exchange("The staging database is called tortoise.")
    assert "tortoise" in Talk("claude", project.root, "b", "--plugin").ask(
        "What is the staging database called?"
    )
    assert list(project.snapshot()) == ["README.md"]


values = st.recursive(
    st.none() | st.integers() | st.text('ab"/*\\,]} é', max_size=6),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.text('ab"/', max_size=2), inner, max_size=3)
    ),
    max_leaves=8,
)


@given(
    values,
    values,
    st.sampled_from([None, 0, 2, "\t"]),
    st.sampled_from(["\n", "\r\n", " // c, ]\n", "/*}*/\n"]),
)
def test_json_edit_changes_only_its_value_and_can_be_undone(old, new, indent, line_end):
    value = {"list": old if isinstance(old, list) else [old], "table": old if isinstance(old, dict) else {}}
    text = json.dumps(value, indent=indent).replace("\n", line_end)
    edited = JsonText(text, comments=True)
    edited.add(("list",), None, new)
    for name in ("first", "second"):
        edited.add(("table",), name, None)
        edited.replace(("table", name), new)
    assert edited.get(()) == {
        "list": [*value["list"], new],
        "table": value["table"] | {"first": new, "second": new},
    }
    for keys in (("table", "first"), ("list", len(value["list"])), ("table", "second")):
        edited.remove(keys)
    assert edited.text == text
