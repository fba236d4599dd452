import json
import os
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from memweave.agents import commands
from memweave.agents.adapters import ADAPTERS
from memweave.agents.installs import HostRecord, InstallRecord
from memweave.agents.settings_files import JsonText
from memweave.agents.setup import hook_entries
from memweave.core.names import AGENTS, IMPORT_FORMATS
from memweave.integrations.guidance import SKILL
from memweave.transcripts.formats import FORMATS
from tests.agents.conftest import Project, Talk, through_shell
from tests.parts import program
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
    ("claude", ".claude.json", '{"mcpServers":{"db":{"command":"x"}}}'),
    ("claude", ".claude.json", '{\n  "mcpServers": {\n  }\n}\n'),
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
    ("copilot", ".copilot/mcp-config.json", '{"mcpServers": {"db": {"command": "x"}}}'),
    ("hermes", ".hermes/config.yaml", "# mine\r\nmodel: m  # why\r\n"),
    ("hermes", ".hermes/config.yaml", "memory:\n    # mine\n    memory_enabled: true\nmodel: m\n"),
    ("hermes", ".hermes/config.yaml", "memory: {memory_enabled: true}\n"),
    ("hermes", ".hermes/config.yaml", "memory:\nmodel: m\n"),
]


def settings_in(folder):
    return {path: data for path, data in folder.snapshot().items() if path.startswith(".")}


def registered(agent):
    """The command of its hooks, and the words of its server."""
    record = HostRecord.of(agent)
    return next(iter(record.hooks.values())), record.server


def test_command_line_offers_every_agent_and_format():
    assert (tuple(ADAPTERS), tuple(FORMATS)) == (AGENTS, IMPORT_FORMATS)


@pytest.mark.parametrize("everywhere", [False, True], ids=["project", "global"])
@pytest.mark.parametrize("agent", AGENTS)
def test_setup_registers_once_and_remove_leaves_no_trace(home, project, tmp_path, agent, everywhere):
    flags = ["--global"] * everywhere
    planned = run_cli("setup", agent, *flags, "--dry-run", "--json").json()
    assert list(project.snapshot()) == ["README.md"] and list(home.root.iterdir()) == []
    done = run_cli("setup", agent, *flags, "--json").json()
    assert done["changed"] == planned["changed"] and len(done["changed"]) >= 3
    assert all(map(os.path.exists, done["changed"])) and done["capture"] and done["approval"]
    project.git("add", "-A")
    staged = project.git("diff", "--cached")
    assert str(tmp_path) not in staged and sys.prefix not in staged and "mem hook" not in staged
    before = home.snapshot(), project.snapshot()
    said = run_cli("setup", agent, *flags).stdout
    assert (home.snapshot(), project.snapshot()) == before and "Nothing had to change" in said
    assert "/chats, and never committed" in said and done["approval"] in said
    run_cli("setup", agent, *flags, "--remove")
    assert {path.name for one in (home, project) for path in one.root.glob(".*")} == {".git", ".memweave"}
    assert not ((plugin := ADAPTERS[agent].plugin_file()) and plugin.exists())
    assert run_cli("setup", agent, *flags, "--remove", "--json").json()["changed"] == {}


@pytest.mark.parametrize(("agent", "path", "text"), SETTINGS, ids=range(len(SETTINGS)))
def test_everything_else_in_the_files_stays_byte_for_byte(home, project, agent, path, text):
    home.write(path, text)
    run_cli("setup", agent)
    new = home.read(path)
    remaining = iter(new)
    assert all(character in remaining for character in text) and new != text
    assert ("\r" in text) == (new.count("\r\n") == new.count("\n") > 0)
    assert run_cli("setup", agent, "--json").json()["changed"] == {}
    run_cli("setup", agent, "--remove")
    assert settings_in(home) == {path: text.encode()}


def test_hooks_act_only_where_they_were_set_up_and_stay_until_the_last_project_goes(
    home, project, tmp_path, monkeypatch
):
    def briefed(folder, agent="claude"):
        return bool(Talk(agent, folder.root, "a", "--if-set-up").start())

    other = Project(tmp_path / "other")
    for folder in (other, project):
        folder.write("memweave.toml", "")
        folder.note("MEMORY.md", "Never push to main.")
    run_cli("setup", "claude")
    assert briefed(project) and not briefed(other) and not briefed(project, "codex")
    monkeypatch.chdir(other.root)
    run_cli("setup", "claude")
    run_cli("setup", "claude", "--remove")
    assert briefed(project) and not briefed(other) and "mem hook claude" in home.read(".claude/settings.json")


@pytest.mark.parametrize("is_recorded", [True, False], ids=["own", "cloned"])
def test_setup_replaces_what_version_1_1_registered(home, project, is_recorded):
    old = {"hooks": [{"type": "command", "command": "/home/an/.venv/bin/mem hook claude || true"}]}
    project.write(".claude/settings.json", json.dumps({"model": "m", "hooks": {"Stop": [old]}}))
    server = {"command": "/home/an/.venv/bin/mem", "args": ["mcp", "--author", "claude"]}
    mcp = project.write(".mcp.json", json.dumps({"mcpServers": {"memweave": server}}) + "\n")
    if is_recorded:
        file = project.root / ".claude/settings.json"
        made = [f"{file}#hooks", f"{file}#hooks.Stop", str(mcp), f"{mcp}#", f"{mcp}#mcpServers"]
        InstallRecord(project.root, project.root, {"claude": {"made": made, "distill": "agent"}}).save()
    done = run_cli("setup", "claude", "--json").json()
    assert json.loads(project.read(".claude/settings.json")) == {"model": "m"} and not mcp.exists()
    assert done["distill"] == ("agent" if is_recorded else "off") and "mem hook" in home.read(
        ".claude/settings.json"
    )


def test_a_projects_own_hooks_do_the_work_only_if_their_program_is_here(project):
    run_cli("setup", "claude")
    run_cli("remember", "Be brief.")
    for start, is_here in [("/home/an/bin/mem", False), (commands.program()[0], True)]:
        entry = {"hooks": [{"type": "command", "command": f"{start} hook claude"}]}
        project.write(".claude/settings.json", json.dumps({"hooks": {"SessionStart": [entry]}}))
        assert bool(Talk("claude", project.root, start, "--if-set-up").start()) != is_here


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


def test_what_the_user_added_after_setup_stays(home, project):
    for agent in ("claude", "codex"):
        run_cli("setup", agent)
    settings = json.loads(home.read(".claude/settings.json"))
    settings["hooks"]["Stop"][0]["hooks"].append({"type": "command", "command": "say done"})
    home.write(".claude/settings.json", json.dumps(settings))
    extra = '\n[mcp_servers.memweave.env]\nA = "1"\n\n[other]\nb = 2\n'
    home.write(".codex/config.toml", home.read(".codex/config.toml") + extra)
    assert run_cli("setup", "codex", "--distill", "agent", "--json").json()["changed"] == {}
    for agent in ("claude", "codex"):
        run_cli("setup", agent, "--remove")
    assert json.loads(home.read(".claude/settings.json")) == {
        "hooks": {"Stop": [{"hooks": [{"type": "command", "command": "say done"}]}]}
    }
    assert tomllib.loads(home.read(".codex/config.toml")) == {"other": {"b": 2}}


def test_server_that_the_user_wrote_is_kept(home, project):
    text = '{"mcpServers": {"memweave": {"command": "mem", "args": ["mcp", "-w", "x"]}}}'
    files = [project.write(".mcp.json", text), home.write(".claude.json", text)]
    assert run_cli("setup", "claude").stdout.count("setup did not write") == 2
    run_cli("setup", "claude", "--remove")
    assert [file.read_text() for file in files] == [text, text]


@pytest.mark.parametrize(
    ("agent", "path", "text", "cause"),
    [
        ("claude", ".claude.json", '{"a": 1,}', "line 1"),
        ("claude", ".claude/settings.json", "{\n// no comments here\n}", "line 2"),
        ("claude", ".claude/settings.json", "[]", "an object"),
        ("claude", ".claude/settings.json", '{"hooks": []}', "hooks must be an object"),
        ("claude", ".claude/settings.json", '{"hooks": {"Stop": null}}', "hooks.Stop must be a list"),
        ("gemini", ".gemini/settings.json", "{}".encode("utf-16"), "UTF-8"),
        ("codex", ".codex/config.toml", "model = ", "not valid TOML"),
        ("codex", ".codex/config.toml", "mcp_servers = 5", "must be a table"),
        ("hermes", ".hermes/config.yaml", "memory: [", "not valid YAML"),
        ("hermes", ".hermes/config.yaml", "memory:\n  provider: honcho\n", "names honcho"),
    ],
)
def test_file_that_cannot_be_edited_is_refused_and_nothing_is_written(
    home, project, agent, path, text, cause
):
    home.write(path, text)
    before = home.snapshot(), project.snapshot()
    said = run_cli("setup", agent, status=1).stderr
    assert path in said and cause in said and (home.snapshot(), project.snapshot()) == before


def test_hermes_empty_provider_is_filled_in(home, project):
    home.write(".hermes/config.yaml", "memory:\n  provider: ''  # none\n  limit: 5\n")
    run_cli("setup", "hermes")
    assert home.read(".hermes/config.yaml") == "memory:\n  provider: memweave  # none\n  limit: 5\n"
    run_cli("setup", "hermes", "--remove")
    assert yaml.safe_load(home.read(".hermes/config.yaml")) == {"memory": {"limit": 5}}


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
def test_commands_outlive_an_upgrade_and_a_move(project, tmp_path):
    def is_briefed(path=""):
        done = through_shell(command, Talk("claude", project.root).payload("start"), tmp_path, PATH=path)
        served = subprocess.run([*server, "--help"], env=os.environ | {"PATH": path}, capture_output=True)
        assert done.returncode == 0 and (served.returncode == 0) == ("Never push" in done.stdout)
        return "Never push" in done.stdout

    notes, link = Folder(tmp_path / "it's $(my) notes"), Folder(tmp_path / "it's $(my) bin").root / "mem"
    notes.note("MEMORY.md", "Never push to main.")
    old = Path(shutil.copy(commands.program()[0], Folder(tmp_path / "2.0").root))
    link.symlink_to(old)
    subprocess.run([link, "setup", "claude", "-w", notes.root], check=True, capture_output=True)
    command, server = registered("claude")
    link.unlink()
    link.symlink_to(old.parent.rename(tmp_path / "2.1") / "mem")
    assert is_briefed() and not (project.root / "memory").exists()
    link.unlink()
    assert is_briefed(str(tmp_path / "2.1")) and not is_briefed()


@pytest.mark.slow
@pytest.mark.parametrize("folder", ["Program Files (x86)", "An's $HOME & co; Tết"])
def test_windows_command_runs_in_bash_and_in_powershell(project, tmp_path, monkeypatch, folder):
    start = shutil.copy(commands.program()[0], Folder(tmp_path / folder).root / "mem.exe")
    with monkeypatch.context() as windows:
        windows.setattr(commands, "is_windows", lambda: True)
        windows.setattr(commands, "program", lambda: [str(start)])
        run_cli("setup", "claude")
    run_cli("remember", "Never push to main.")
    command, server = registered("claude")
    assert server[0] == str(start)
    quiet = {
        "POWERSHELL_TELEMETRY_OPTOUT": "1",
        "POWERSHELL_UPDATECHECK": "Off",
        "DOTNET_SYSTEM_GLOBALIZATION_INVARIANT": "1",
    }
    quiet["DOTNET_ROOT"] = str(Path(pwsh := program("pwsh", "PWSH_BIN")).parent.parent / "lib/dotnet")
    for shell in (["bash", "-c"], [pwsh, "-NoProfile", "-Command"]):
        for line, is_there in ((command, True), (f"/gone{command}", False)):
            event = Talk("claude", project.root).payload("start")
            done = subprocess.run(
                [*shell, line], input=event, env=os.environ | quiet, capture_output=True, text=True
            )
            assert done.returncode == 0 and ("Never push" in done.stdout) == is_there, done.stderr


@pytest.mark.slow
def test_doctor_tries_the_whole_chain(home, project, tmp_path, monkeypatch):
    def found(status=0):
        findings = run_cli("doctor", "--json", status=status).json()
        return [f"{f['status']}: {f['message']}" for f in findings if f["check"] in ("cursor", "hooks")]

    run_cli("setup", "cursor")
    hooks, waiting, server = found()
    assert hooks.startswith("ok: the hooks reach") and server == "ok: the MCP server offers 9 tools"
    assert waiting.startswith("warning: Cursor has not run a hook here yet") and project.chats() == []
    Talk("cursor", project.root).start()
    assert found()[1].startswith("ok: Cursor last ran a hook")

    home.write(".cursor/hooks.json", home.read(".cursor/hooks.json").replace("|| true", "; touch ran"))
    assert "has changed or gone" in found(1)[0] and not (project.root / "ran").exists()
    monkeypatch.setattr(commands, "program", lambda: ["/gone/mem"])
    monkeypatch.setenv("PATH", os.defpath)
    run_cli("setup", "cursor")
    hooks, server = found(1)
    assert "does not work" in hooks and "does not start" in server

    monkeypatch.chdir(shutil.move(project.root, tmp_path / "moved"))
    assert "does not work" in found(1)[0]  # the record has moved with the project
    shutil.rmtree(".git/memweave")  # a clone has none
    assert found() == []
    shutil.copytree(home.root / ".cursor", ".cursor")
    assert found() == ["warning: this project has hooks that were not set up here; run `mem setup cursor`"]


def test_plugin_holds_what_setup_would_write(home, project):
    def read(path):
        return json.loads((REPOSITORY / path).read_bytes())

    [listed] = read(".claude-plugin/marketplace.json")["plugins"]
    plugin = listed["source"]
    assert read(f"{plugin}/.claude-plugin/plugin.json")["name"] == listed["name"] == "memweave"
    entries = hook_entries(ADAPTERS["claude"], commands.hook_command(["mem"], ["hook", "claude", "--plugin"]))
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
