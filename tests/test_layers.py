"""A module imports only from its own layer and those below, without cycles."""

import ast
import graphlib

from tests.support import REPOSITORY, run_mem

LAYERS = [
    "types exceptions limits scope places records arguments validation config protocols",
    "markdown text redaction",
    "workspace index providers settings progress concurrency state",
    "indexer search history",
    "memories preferences context graph watcher operations",
    "learning",
    "runtime health store blocking __init__",
    "cli mcp_server web integrations __main__",
]
LAYER = {name: number for number, names in enumerate(LAYERS) for name in names.split()}
PACKAGE = REPOSITORY / "memweave"
SOURCES = {
    ".".join(path.relative_to(PACKAGE).with_suffix("").parts).removesuffix(".__init__"): path.read_text(
        encoding="utf-8"
    )
    for path in PACKAGE.rglob("*.py")
}


def imported_by(module):
    for node in ast.walk(ast.parse(SOURCES[module])):
        if isinstance(node, ast.ImportFrom) and f"{node.module}.".startswith("memweave."):
            source = node.module.removeprefix("memweave").lstrip(".")
            for alias in node.names:
                inner = f"{source}.{alias.name}".lstrip(".")
                yield inner if inner in SOURCES else source or "__init__"


def test_imports_point_one_way():
    imports = {module: set(imported_by(module)) for module in SOURCES}
    upward = [
        (module, other)
        for module, others in imports.items()
        for other in others
        if LAYER[other.partition(".")[0]] > LAYER[module.partition(".")[0]]
    ]
    assert upward == []
    assert len(list(graphlib.TopologicalSorter(imports).static_order())) == len(SOURCES)


def test_sql_stays_in_the_index():
    users = {module for module, source in SOURCES.items() if "import apsw" in source or "SELECT " in source}
    assert users and all(module.startswith("index.") for module in users)


def test_keyword_search_of_unchanged_files_loads_no_parser_model_or_server(folder, mem):
    folder.note("memory/a.md", "The kiln is hot.")
    mem("index")
    _, imports = run_mem(
        "-w", folder.root, "search", "kiln", "--strategy", "keyword", env={"PYTHONPROFILEIMPORTTIME": "1"}
    )
    loaded = {line.rpartition("| ")[2].strip() for line in imports.splitlines()}
    assert "apsw" in loaded and loaded.isdisjoint({"memweave.markdown.note", "numpy", "mcp", "git", "rich"})
