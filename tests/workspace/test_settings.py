import copy
import dataclasses
import re

import pytest

from memweave import ConfigError, MemoryConfig, MemWeave, QueryConfig, load_config
from memweave.config import setting_types
from memweave.core.switches import is_on
from memweave.workspace.settings import _ALLOWED_IN_FILE, find_workspace
from tests.support import REPOSITORY


def test_flags_beat_variables_which_beat_the_file(folder, monkeypatch):
    folder.write("memweave.toml", "[query]\nmax_results = 1\nmin_score = 0.1\nstrategy = 'keyword'\n")
    monkeypatch.setenv("MEMWEAVE_QUERY_MAX_RESULTS", "2")
    monkeypatch.setenv("MEMWEAVE_QUERY_MIN_SCORE", "0.2")
    query = load_config(folder.root, {"query.max_results": 3}).query
    assert (query.max_results, query.min_score, query.strategy) == (3, 0.2, "keyword")


@pytest.mark.parametrize(("inherit", "strategy"), [(True, "keyword"), (False, "hybrid")])
async def test_program_inherits_what_it_leaves_at_the_default(folder, inherit, strategy):
    folder.write("memweave.toml", "[query]\nmax_results = 1\nstrategy = 'keyword'\n")
    config = MemoryConfig(workspace_dir=folder.root, query=QueryConfig(max_results=9), inherit=inherit)
    async with MemWeave(config) as memory:
        assert (memory.config.query.max_results, memory.config.query.strategy) == (9, strategy)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_file_is_read_as_windows_saves_it(folder, encoding):
    folder.write("memweave.toml", "# café\r\n[query]\r\nmax_results = 2\r\n".encode(encoding))
    assert load_config(folder.root).query.max_results == 2


@pytest.mark.parametrize(
    ("content", "named"),
    [
        ("[query]\nmax_result = 2", "did you mean query.max_results"),
        ("[query]\nmin_score = 'high'", "query.min_score must be a number"),
        ("timezone = 'Mars/Olympus'", "timezone must be"),
        ("layout = ", "not valid TOML"),
        ("[embedding]\nmodel = 5", "embedding.model must be"),
        ("[embedding]\napi_base = 'https://example.com'", "set MEMWEAVE_EMBEDDING_API_BASE"),
        ("[embedding]\napi_key = 'k'", "set MEMWEAVE_EMBEDDING_API_KEY"),
        ("[embedding]\nmodel = 'text-embedding-3-small'", "would send notes to OpenAI"),
        ("[postgres]\ncheckout = 'theirs'", "cannot be set in a file"),
        ("db_path = '../x'", "cannot be set in a file"),
    ],
)
def test_bad_or_unsafe_setting_in_the_file_is_named(folder, content, named):
    folder.write("memweave.toml", content)
    with pytest.raises(ConfigError, match=f"memweave.toml.*{named}"):
        load_config(folder.root)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("MEMWEAVE_QUERY_MAX_RESULTS", "many"),
        ("MEMWEAVE_QUERY_MIN_SCORE", "7"),
        ("MEMWEAVE_PROGRESS", "maybe"),
    ],
)
def test_bad_variable_is_named(folder, monkeypatch, name, value):
    monkeypatch.setenv(name, value)
    with pytest.raises(ConfigError, match=name):
        load_config(folder.root)


def test_workspace_is_the_nearest_marked_parent_and_never_home(folder, monkeypatch):
    home, deep = folder.root, folder.write("project/src/a.txt", "").parent
    monkeypatch.setenv("HOME", str(home))
    (home / ".memweave").mkdir()
    monkeypatch.chdir(deep)
    assert find_workspace() == deep
    folder.write("project/memweave.toml", "")
    assert find_workspace() == deep.parent
    monkeypatch.chdir(home)
    with pytest.raises(ConfigError, match="home folder"):
        find_workspace()
    monkeypatch.setenv("MEMWEAVE_WORKSPACE", str(deep))
    assert find_workspace() == deep


@pytest.mark.parametrize(
    ("content", "line"), [("```toml\nlayout = 'tree'\n```\n", 1), ("[query]\nmax_results\xa0= 3\n", 2)]
)
def test_fence_or_odd_space_is_refused_with_its_file_and_line(folder, content, line):
    folder.write("memweave.toml", content)
    with pytest.raises(ConfigError, match=rf"memweave.toml is not valid TOML.*line {line},"):
        load_config(folder.root)


async def test_value_that_a_program_sets_wins_even_if_it_is_the_default(folder):
    folder.write("memweave.toml", "progress = false\n[query]\nmax_results = 10\nmin_score = 0.1\n")
    named = MemoryConfig(workspace_dir=folder.root, query=QueryConfig(max_results=6))
    assigned, plain = MemoryConfig(workspace_dir=folder.root), MemoryConfig(workspace_dir=folder.root)
    assigned.query.max_results = 6
    listed = MemoryConfig.from_dict({"workspace_dir": folder.root, "query": {"max_results": 6}})
    copies = [dataclasses.replace(plain, secrets="refuse"), MemoryConfig.from_dict(plain.to_dict())]
    for expected, configs in ((6, [named, assigned, listed, copy.deepcopy(named)]), (10, copies)):
        for config in configs:
            async with MemWeave(config) as memory:
                query = memory.config.query
                assert (query.max_results, query.min_score, memory.config.progress) == (expected, 0.1, False)


async def test_replace_keeps_what_was_set_and_what_was_unset(folder):
    folder.write("memweave.toml", "secrets = 'refuse'\n")
    for before, changes, expected in [
        ({"secrets": "redact"}, {"progress": False}, "redact"),
        ({}, {"secrets": "redact"}, "redact"),
        ({}, {"progress": False}, "refuse"),
    ]:
        async with MemWeave(dataclasses.replace(MemoryConfig(folder.root, **before), **changes)) as memory:
            assert memory.config.secrets == expected


def test_file_may_hold_just_the_settings_that_the_docs_do_not_mark():
    marked = re.findall(r"`([\w.]+)` †", (REPOSITORY / "docs/configuration.md").read_text(encoding="utf-8"))
    assert setting_types().keys() - _ALLOWED_IN_FILE == {*marked, "workspace_dir", "inherit"}


@pytest.mark.parametrize(("value", "expected"), [(None, False), ("0", False), (" Off", False), ("1", True)])
def test_switches_are_read_alike(value, expected):
    assert is_on(value) == expected
