"""Windows is simulated, by making click believe that it runs there."""

import json

from tests.support import run_python

AS_ON_WINDOWS = """
import ntpath, os, sys, types
import click.core
from memweave.cli import main

click.core.os = types.SimpleNamespace(**vars(os) | {"name": "nt"})
os.path.expandvars = ntpath.expandvars
os.chdir(sys.argv.pop(1))
os.environ["MEMWEAVE_EMBEDDING_MODEL"] = "none"
main()
"""


def test_arguments_are_not_expanded(folder):
    folder.note("memory/a.md", "One.")
    for text in ("mem*", "Tools are found on %PATH%."):
        out = run_python(AS_ON_WINDOWS, folder.root, "-w", folder.root, "remember", text, "--json")
        assert json.loads(out)["text"] == text
