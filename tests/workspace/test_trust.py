"""A cloned repository cannot reach outside itself until the user has said so."""

import json
import os
import shutil
import sys
import tempfile
from pathlib import Path

import pytest
from click.testing import CliRunner
from hypothesis import given, settings
from hypothesis import strategies as st

from memweave import ConfigError, MemoryConfig, SyncMemWeave, load_config
from memweave.cli.commands import load
from tests.support import Folder, run_cli, texts

SECRET = "- The vault code is zanzibar.\n"
_watched = []  # each: a folder, and the list of accesses to it


def _audit(event, arguments):
    if _watched and event in ("open", "os.scandir", "os.listdir") and isinstance(arguments[0], str | Path):
        folder, seen = _watched[-1]
        if Path(os.path.realpath(arguments[0])).is_relative_to(folder):
            seen.append((event, arguments[0]))


sys.addaudithook(_audit)


@pytest.fixture(autouse=True)
def no_model_and_own_cache(monkeypatch, tmp_path, clean_environment):
    monkeypatch.setenv("MEMWEAVE_EMBEDDING_MODEL", "none")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))


def cloned(base, files=(), links=()):
    """Returns the clone and the outside folder. In texts and targets, OUT stands for the latter."""
    origin, outside = Folder(base / "origin"), Folder(base / "outside")
    for name in ("secret.md", "people/an.md", "memory/far.md"):
        outside.write(name, SECRET)
    outside.write("settings.toml", f"extra_paths = ['{outside.root}/people']\n")
    for path, target in dict(links).items():
        if not any(parent.is_symlink() for parent in (origin.root / path).parents):
            (origin.root / path).parent.mkdir(parents=True, exist_ok=True)
            (origin.root / path).symlink_to(target.replace("OUT", str(outside.root)))
    for path, text in {
        "MEMORY.md": "- The kiln is hot.\n",
        "memory/own.md": "- Own.\n",
        **dict(files),
    }.items():
        if not any(place.is_symlink() for place in (origin.root / path, *(origin.root / path).parents)):
            origin.write(path, text.replace("OUT", str(outside.root)))
    for command in (["init"], ["add", "-Af"], ["commit", "-m", "Start"], ["clone", ".", "../clone"]):
        origin.git(*command)
    return Folder(base / "clone"), outside


def state_of(folder):
    return {
        p: (p.lstat().st_mtime_ns, p.is_file() and p.read_bytes())
        for p in [folder.root, *folder.root.rglob("*")]
    }


READING = {
    "extra_paths": ({"memweave.toml": "extra_paths = ['OUT']"}, {}),
    "relative": ({"memweave.toml": "extra_paths = ['../outside/people']"}, {}),
    "also": ({"memweave.toml": "also = ['OUT']"}, {}),
    "bootstrap_files": ({"memweave.toml": "bootstrap_files = ['OUT/secret.md']"}, {}),
    "file link": ({}, {"memory/x.md": "OUT/secret.md"}),
    "folder link": ({}, {"memory/users": "../../outside/people"}),
    "memory link": ({}, {"memory": "OUT/people"}),
    "link to a link": ({}, {"memory/x.md": "../.hop", ".hop": "OUT/secret.md"}),
    "setting through a link": ({"memweave.toml": "also = ['.docs']"}, {".docs": "OUT"}),
    "settings behind a link": ({}, {"memweave.toml": "OUT/settings.toml"}),
    "list of added files": ({".memweave/index.sqlite.added": '"OUT/secret.md"\n'}, {}),
    "all at once": ({"memweave.toml": "also = ['OUT']"}, {"memory/x.md": "OUT/secret.md"}),
}


@pytest.mark.parametrize("way", READING)
def test_outside_is_read_only_between_trust_and_revoke(tmp_path, way):
    clone, outside = cloned(tmp_path, *READING[way])

    def mem(*arguments):
        return run_cli("-w", clone.root, *arguments)

    found = mem("search", "kiln vault", "--min-score", "0")
    assert "The kiln is hot." in found.stdout and "zanzibar" not in found.stdout
    warnings = found.stderr.count("warning:") - found.stderr.count("`mem add` has moved")
    assert warnings == found.stderr.count("`mem trust`") == 1
    assert "trust" in {finding["check"] for finding in mem("doctor", "--json").json()}
    assert str(outside.root) in mem("trust").stdout
    found = mem("search", "vault")
    assert "zanzibar" in found.stdout and "mem trust" not in found.stderr
    assert mem("trust", "--json").json()["added"] == []
    assert mem("trust", "--revoke", "--json").json()["revoked"]
    assert "zanzibar" not in mem("search", "vault").stdout
    assert "zanzibar" in run_cli("-w", clone.root, "search", "vault", env={"MEMWEAVE_TRUST": "1"}).stdout


def test_new_path_needs_trust_again(tmp_path):
    clone, outside = cloned(tmp_path, {"memweave.toml": "extra_paths = ['OUT/memory']"})
    run_cli("-w", clone.root, "trust")
    clone.write("memweave.toml", f"extra_paths = ['{outside.root}/memory', '{outside.root}/people']")
    found = run_cli("-w", clone.root, "search", "vault", "--json")
    assert [hit["path"] for hit in found.json()] == [f"{outside.root}/memory/far.md"]
    assert f"{outside.root}/people" in found.stderr


def test_write_through_a_link_waits_for_trust(tmp_path):
    clone, outside = cloned(tmp_path, links={"memory/users": "OUT/people"})
    remember = ("-w", clone.root, "remember", "Bo fires pots.", "--user", "bo")
    clone.write("memweave.toml", "commit_private = true")
    before = outside.snapshot()
    assert "mem trust" in run_cli(*remember, status=1).stderr and outside.snapshot() == before
    run_cli("-w", clone.root, "trust")
    path = run_cli(*remember, "--json").json()["path"]
    assert "Bo fires pots." in outside.read(path.replace("memory/users", "people"))


@pytest.mark.parametrize("how", ["untracked", "no remote", "no git"])
def test_settings_and_links_need_trust_wherever_they_came_from(tmp_path, how):
    clone, outside = cloned(tmp_path)
    (clone.root / "memory/x.md").symlink_to(outside.root / "secret.md")
    clone.write("memweave.toml", f"extra_paths = ['{outside.root}/people']")
    if how == "no remote":
        clone.git("remote", "remove", "origin")
    elif how == "no git":
        shutil.rmtree(clone.root / ".git")
    assert len(run_cli("-w", clone.root, "files", "--json").json()) == 2
    run_cli("-w", clone.root, "trust")
    assert len(run_cli("-w", clone.root, "files", "--json").json()) == 4


def test_trust_holds_for_all_worktrees_and_not_for_a_new_repository(tmp_path):
    clone, _ = cloned(tmp_path, links={"memory/x.md": "OUT/secret.md"})
    run_cli("-w", clone.root, "trust")
    clone.git("worktree", "add", "-q", "../other")
    assert "zanzibar" in run_cli("-w", tmp_path / "other", "search", "vault").stdout
    shutil.rmtree(clone.root)
    Folder(tmp_path).git("clone", "origin", "clone")
    assert "zanzibar" not in run_cli("-w", clone.root, "search", "vault").stdout


@pytest.mark.parametrize("how", ["variable", "python"])
def test_path_that_the_user_names_needs_no_trust_even_through_a_link(tmp_path, monkeypatch, caplog, how):
    clone, outside = cloned(tmp_path)
    (tmp_path / "link").symlink_to(outside.root)
    path = f"{tmp_path}/link/people"
    if how == "variable":
        monkeypatch.setenv("MEMWEAVE_EXTRA_PATHS", path)
    with SyncMemWeave(
        MemoryConfig(clone.root, **({"extra_paths": [path]} if how == "python" else {}))
    ) as memory:
        assert len(memory.files(refresh=True)) == 3 and caplog.text == ""


def test_bare_repository_in_a_clone_cannot_vouch_for_a_link(tmp_path):
    bare = {"memory/sub/HEAD": "ref: refs/heads/main\n", "memory/sub/objects/k": "", "memory/sub/refs/k": ""}
    clone, _ = cloned(tmp_path, bare, {"memory/sub/x.md": "OUT/secret.md"})
    assert "zanzibar" not in run_cli("-w", clone.root, "search", "vault").stdout


def test_link_that_a_pull_brings_to_an_open_workspace_is_not_followed(tmp_path):
    clone, outside = cloned(tmp_path)
    with SyncMemWeave(MemoryConfig(clone.root)) as memory:
        assert texts(memory.search("kiln")) == ["The kiln is hot."]
        (tmp_path / "origin/memory/x.md").symlink_to(outside.root / "secret.md")
        for command in (["add", "-A"], ["commit", "-m", "Link"]):
            Folder(tmp_path / "origin").git(*command)
        clone.git("pull")
        assert memory.search("vault") == []


def test_clone_cannot_choose_a_database_a_remote_model_or_trust(tmp_path, monkeypatch):
    clone, _ = cloned(tmp_path, {"memweave.toml": "backend = 'postgres'\nworkspace_id = 'payroll'"})
    assert (load_config(clone.root).backend, load_config(clone.root).workspace_id) == ("sqlite", None)
    assert "workspace_id = payroll" in run_cli("-w", clone.root, "trust").stdout
    assert (load_config(clone.root).backend, load_config(clone.root).workspace_id) == ("postgres", "payroll")
    monkeypatch.setenv("OPENAI_API_KEY", "unused")
    clone.write("memweave.toml", "trust = true")
    with pytest.raises(ConfigError, match="cannot be set in a file"):
        load_config(clone.root)


HOUSEKEEPING = [".memweave", "memory/.gitattributes"]
HOUSEKEEPING += [
    f".memweave/{name}" for name in (".gitignore", "index.sqlite", "index.sqlite-wal", "write.lock")
]


@pytest.mark.parametrize("target", ["OUT/absent", "OUT/secret.md", "OUT/people"])
@pytest.mark.parametrize("path", HOUSEKEEPING)
def test_housekeeping_never_follows_a_link_even_when_trusted(tmp_path, monkeypatch, path, target):
    clone, outside = cloned(tmp_path, links={path: target})
    monkeypatch.setenv("MEMWEAVE_TRUST", "1")
    before = state_of(outside)
    for command in (["init"], ["remember", "The glaze is blue."], ["rebuild-index"]):
        run_cli("-w", clone.root, *command)
    assert "glaze is blue" in run_cli("-w", clone.root, "search", "glaze").stdout
    assert state_of(outside) == before


PLACES = [*HOUSEKEEPING, "memory", "MEMORY.md", "memweave.toml", ".memweaveignore", ".memsearch", "docs"]
PLACES += [f"memory/{name}" for name in ("facts.md", "users", "users/an.md", "preferences", "conversations")]
PLACES += [f".memweave/{name}" for name in ("index.sqlite.added", "write.journal", "erasure.pending")]
TARGETS = ["OUT", "OUT/secret.md", "OUT/people", "OUT/absent", "OUT/absent.md", "OUT/settings.toml"]
PATHS = st.lists(
    st.sampled_from([*TARGETS, "../outside", "docs", "docs/secret.md", "memory/../../outside"]), max_size=2
)
COMMANDS = [
    "init",
    "search vault --min-score 0 --all-scopes",
    "remember One. --user an",
    "remember Two.",
    "remember Three. --file docs/secret.md",
    "prefs set tea green --user an",
    "learn - --user an",
    "add docs/secret.md",
    "get memory/users/an.md --all-scopes",
    "context vault --user an",
    "list --all-scopes",
    "diff",
    "commit",
    "revert HEAD",
    "doctor",
    "rebuild-index",
    "prune --all-scopes --duplicates",
    "purge --user an",
]


@pytest.mark.slow
@settings(max_examples=25)
@given(
    st.dictionaries(st.sampled_from(PLACES), st.sampled_from(TARGETS), max_size=4).map(
        lambda links: dict(sorted(links.items()))
    ),
    st.fixed_dictionaries({"extra_paths": PATHS, "also": PATHS, "bootstrap_files": PATHS}),
    st.sampled_from(["auto", "tree"]),
)
def test_no_command_touches_the_outside_of_any_clone(links, paths, layout):
    base = Path(tempfile.mkdtemp()).resolve()
    toml = "".join(f"{name} = {json.dumps(value)}\n" for name, value in (paths | {"layout": layout}).items())
    clone, outside = cloned(base, {"memweave.toml": toml}, links)
    before, seen, said = state_of(outside), [], '[{"role": "user", "content": "Hello."}]'
    _watched.append((outside.root, seen))
    try:
        results = [
            CliRunner().invoke(load(), ["-w", str(clone.root), *c.split()], input=said) for c in COMMANDS
        ]
    finally:
        _watched.pop()
    output = "".join(result.output for result in results)
    assert seen == [] and state_of(outside) == before
    assert "zanzibar" not in output and "--debug" not in output
    assert results[1].exit_code == 0, results[1].output
    shutil.rmtree(base)
