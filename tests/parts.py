"""The real programs that some tests need. CI must have them; elsewhere their tests are skipped."""

import os
import shutil
from contextlib import ExitStack, contextmanager

import pytest

ADVICE = {
    "PostgreSQL": "`micromamba create -p DIR -c conda-forge postgresql pgvector`; set POSTGRES_BIN=DIR/bin",
    "llama-server": "`micromamba create -p DIR -c conda-forge llama.cpp`; set LLAMA_BIN=DIR/bin",
    "chromium": "install your system's package, such as with `apt-get install chromium`",
    "the agents": "`.ci/agents DIR`; set AGENTS_BIN=DIR/node_modules/.bin",
    **dict.fromkeys(
        ("schemathesis", "openapi-typescript", "tsc"),
        "`.ci/agents DIR`; set AGENTS_BIN=DIR/node_modules/.bin",
    ),
    "node": "install Node.js 20 or later",
    "pwsh": "`micromamba create -p DIR -c conda-forge powershell`; set PWSH_BIN=DIR/bin",
    "axe-core": "`npm install --prefix DIR axe-core`; set AXE_CORE=DIR/node_modules/axe-core",
    "setpriv": "install util-linux",
}
SKIPPED = "Tests that need "


def unfit(part, cause):
    message = f"{SKIPPED}{part} cannot run ({cause}). To get it: {ADVICE[part]}"
    (pytest.fail if os.environ.get("CI") else pytest.skip)(message)


def program(name, variable=None):
    """Its path, from the folder that `variable` names or else from PATH."""
    found = shutil.which(name, path=os.environ.get(variable or "PATH")) or shutil.which(name)
    return found or unfit(name, "it is not installed")


@contextmanager
def started(part, start):
    """Enter the context manager that `start` returns. A part that does not start is unfit."""
    with ExitStack() as stack:
        try:
            running = stack.enter_context(start())
        except Exception as error:
            unfit(part, str(error).strip().partition("\n")[0])
        yield running
