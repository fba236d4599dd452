import inspect
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import click
import pytest

from memweave import MemoryConfig, MemWeave, SyncMemWeave, load_config
from memweave.config import setting_types
from memweave.integrations.langgraph import MemWeaveStore
from memweave.integrations.tools import MemoryTools
from tests.cli.reference import commands, reference
from tests.support import REPOSITORY

PAGES = {path.name: path for path in sorted([*REPOSITORY.glob("*.md"), *(REPOSITORY / "docs").glob("*.md")])}
BLOCK = re.compile(r"(?<!<!-- not run -->\n)^```(\w+)\n(.*?)^```", re.DOTALL | re.MULTILINE)


@pytest.fixture(autouse=True)
def mem_on_path(monkeypatch):
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)


def page(name):
    return PAGES[name].read_text(encoding="utf-8")


@pytest.mark.parametrize("name", [name for name in PAGES if BLOCK.search(page(name))])
@pytest.mark.slow
def test_examples_run(folder, tmp_path, name):
    """Those of the README in a checkout, the others in a workspace."""
    root = folder.root / "sample_memory" if name == "README.md" else folder.root
    shutil.copytree(
        REPOSITORY / "sample_memory", root, dirs_exist_ok=True, ignore=shutil.ignore_patterns(".*")
    )
    folder.note(root / "memory/ids.md", "Cache. <!-- mem id=k3v9x2ab -->", "Old. <!-- mem id=p7d2m4qe -->")
    for command in (["init"], ["add", "-A"], ["commit", "-m", "Start"]):
        folder.git(*command)
    for language, code in BLOCK.findall(page(name)):
        if language in ("sh", "python"):
            code = re.sub(
                r"(?m)^(python -m|\. |pip |mem serve|mem mcp|mem api --).*", "", code
            )  # .ci/run has the first three
            command = ["bash", "-e"] if language == "sh" else [sys.executable]
            done = subprocess.run([*command, "-c", code], cwd=folder.root, capture_output=True)
            assert done.returncode == 0, done.stderr.decode()
        elif language == "json":
            json.loads(code)
        elif language == "toml" and "mcp_servers" not in tomllib.loads(code):
            (tmp_path / "memweave.toml").write_text(code, encoding="utf-8")
            load_config(tmp_path)


@pytest.mark.parametrize("name", PAGES)
def test_links_lead_somewhere(name):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)(?:#([^)]*))?\)", page(name)):
        file = PAGES[name].parent / target if target else PAGES[name]
        assert file.exists()
        if anchor:
            titles = re.findall(r"(?m)^#+ (.*)", file.read_text(encoding="utf-8"))
            assert anchor in [re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles]


def test_cli_reference_is_current():
    assert page("cli.md") == reference(), "run python -m tests.cli.reference"


def test_every_setting_and_method_is_documented():
    assert [name for name in setting_types() if f"`{name}`" not in page("configuration.md")] == []
    methods = [name for name, _ in inspect.getmembers(MemWeave, inspect.isfunction) if name[0] != "_"]
    assert [name for name in methods if f"`{name}(" not in page("python.md")] == []
    assert [name for name in methods if not hasattr(SyncMemWeave, name)] == []


@pytest.mark.parametrize(("name", "command"), list(commands()), ids=dict(commands()))
def test_help_has_examples_that_parse(name, command):
    examples = re.findall(rf"(?m)^  mem {name}\b([^<>\n]*)", command.epilog)
    assert examples
    for arguments in examples:
        command.parse_args(click.Context(command), shlex.split(arguments))


def test_bash_completes_commands_and_options():
    script = """eval "$(mem completion bash)"
        complete_last() { COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1)); _mem_completion mem; }
        complete_last mem rebu; complete_last mem search --expl; echo "${COMPREPLY[@]}" """
    printed = subprocess.check_output(["bash", "-c", script], text=True)
    assert printed == "rebuild-index --explain\n"


def test_every_public_method_has_a_docstring():
    classes = (MemWeave, SyncMemWeave, MemoryTools, MemWeaveStore, MemoryConfig)
    methods = {
        f"{owner.__name__}.{name}": inspect.getdoc(method)
        for owner in classes
        for name, method in inspect.getmembers(owner, inspect.isroutine)
        if name[0] != "_"
    }
    assert "SyncMemWeave.search" in methods
    assert [name for name, text in methods.items() if not text] == []
