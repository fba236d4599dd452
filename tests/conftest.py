import contextlib
import functools
import os
from contextlib import AsyncExitStack

import pytest
from hypothesis import HealthCheck, settings

from benchmarks.postgres_server import PostgresServer
from memweave import MemWeave, load_config
from memweave.core.names import DEFAULT_MODEL
from memweave.embeddings import onnx
from memweave.embeddings.download import Downloads, _cache
from memweave.exceptions import ModelUnavailableError
from memweave.workspace.state_dir import cache_folder
from tests.parts import SKIPPED, started
from tests.support import Folder, run_cli

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


def pytest_sessionstart(session):
    """The default model is fetched before the workers start, so that they do not each build it."""
    if not hasattr(session.config, "workerinput"):
        with contextlib.suppress(ModelUnavailableError):  # the tests that need it then say so
            onnx.OnnxEmbeddings(DEFAULT_MODEL, None, Downloads(allowed=True, progress=True)).loaded()
    onnx.Tokenizer = functools.lru_cache(2)(onnx.Tokenizer)  # a large vocabulary takes over a second to load


def pytest_collection_modifyitems(config, items):
    """Tests of the extra run only when -m names them, whatever else -m leaves out."""
    if "extra" not in config.option.markexpr:
        config.hook.pytest_deselected(items=[item for item in items if item.get_closest_marker("extra")])
        items[:] = [item for item in items if not item.get_closest_marker("extra")]


def pytest_terminal_summary(terminalreporter):
    """One line for each missing part, however many tests it stopped."""
    reasons = {
        report.longrepr[2].removeprefix("Skipped: ") for report in terminalreporter.stats.get("skipped", ())
    }
    for reason in sorted(reason for reason in reasons if reason.startswith(SKIPPED)):
        terminalreporter.write_line(reason, yellow=True)


@pytest.fixture(autouse=True)
def clean_environment(monkeypatch, tmp_path):
    """The developer's own settings and keys must not reach a test."""
    for name in list(os.environ):
        if name.startswith(("MEMWEAVE_", "OPENAI_", "GIT_")) or name == "DATABASE_URL":
            monkeypatch.delenv(name)
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "user-settings"))
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "user-state"))
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", os.devnull)
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")


@pytest.fixture
def home(tmp_path, monkeypatch, clean_environment):
    """An empty home, so that no test meets this machine's own agents. Only the models stay where they are."""
    monkeypatch.setenv("HF_HUB_CACHE", str(_cache()))
    monkeypatch.setenv("XDG_CACHE_HOME", str(cache_folder().parent))
    for name in ("CLAUDE_CONFIG_DIR", "CODEX_HOME", "GEMINI_CLI_HOME", "COPILOT_HOME", "HERMES_HOME"):
        monkeypatch.delenv(name, raising=False)
    folder = Folder(tmp_path / "home")
    monkeypatch.setenv("HOME", str(folder.root))
    return folder


@pytest.fixture(scope="session")
def postgres():
    with started("PostgreSQL", lambda: PostgresServer("fsync=off")) as server:
        yield server


@pytest.fixture(params=["sqlite", "postgres"])
def each_backend(request, monkeypatch, clean_environment):
    """The tests that use this are the contract that both backends keep."""
    monkeypatch.setenv("MEMWEAVE_BACKEND", request.param)
    if request.param == "postgres":
        monkeypatch.setenv("MEMWEAVE_DATABASE_URL", request.getfixturevalue("postgres").url())


@pytest.fixture
def folder(tmp_path):
    return Folder(tmp_path / "workspace")


@pytest.fixture
async def open_memory(folder):
    """Opens the folder with the real model. Settings are dotted names with __ for the dot."""
    async with AsyncExitStack() as stack:

        async def opened(provider=None, root=folder.root, **settings):
            named = {name.replace("__", "."): value for name, value in settings.items()}
            config = load_config(root, {"progress": False} | named)
            return await stack.enter_async_context(MemWeave(config, embedding_provider=provider))

        yield opened


@pytest.fixture
async def memory(open_memory):
    return await open_memory()


@pytest.fixture
async def keyword_memory(open_memory):
    return await open_memory(embedding__model="none")


@pytest.fixture
def mem(folder):
    return lambda *arguments, **options: run_cli("-w", folder.root, *arguments, **options)


@pytest.fixture
def mw(keyword_memory):
    """Most of writing needs no model."""
    return keyword_memory
