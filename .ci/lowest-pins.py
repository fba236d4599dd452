"""Print pip constraints that hold each dependency at the lowest version that pyproject.toml allows."""

import re
import sys
import tomllib
from pathlib import Path

EXTRAS = ("api", "langgraph", "postgres")

project = tomllib.loads(Path(__file__).parent.parent.joinpath("pyproject.toml").read_text("utf-8"))["project"]
requirements = project["dependencies"] + [
    r for extra in EXTRAS for r in project["optional-dependencies"][extra]
]
for requirement in requirements:
    wanted, separator, marker = requirement.partition(";")
    name, bound = re.match(r"[\w.-]+", wanted), re.search(r">=\s*([\w.]+)", wanted)
    if not name or not bound:
        sys.exit(f"pyproject.toml: {requirement} needs a lower bound (>=)")
    print(f"{name[0]}=={bound[1]}{separator}{marker}")
