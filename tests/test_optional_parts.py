"""On Windows for arm64 three packages have no wheels, and memweave works without them."""

import json
import subprocess
import sys

import pytest

WITHOUT = """
import sys
sys.modules.update(dict.fromkeys(["opencc", "sqlite_vec", "tiktoken"]))
from memweave.cli import main
main()
"""


@pytest.mark.slow
def test_search_by_meaning_needs_neither_opencc_nor_sqlite_vec_nor_tiktoken(folder):
    folder.note(
        "MEMORY.md", "Our cat sleeps on the sofa.", "数据库的备份在周一运行。", "Invoices go out monthly."
    )
    command = [sys.executable, "-c", WITHOUT, "search", "kitten napping couch", "--json", "-w", folder.root]
    done = subprocess.run(command, capture_output=True, check=True)
    assert "cat" in json.loads(done.stdout)[0]["snippet"]
