"""A module imports only from its own folder and the layers below it, without cycles."""

import ast
import graphlib

from tests.support import REPOSITORY, run_mem

LAYERS = [  # from the bottom up; two names in one row may not import each other
    "types exceptions",
    "text core",
    "config",
    "markdown",
    "workspace",
    "transcripts",
    "llm",
    "index embeddings",
    "indexer",
    "search",
    "memories",
    "context learning history",
    "api",
    "__init__",
    "web",
    "integrations",
    "agents service",
    "cli",
    "__main__",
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
    folders = {
        (module.partition(".")[0], other.partition(".")[0]) for module in imports for other in imports[module]
    }
    upward = [(one, other) for one, other in folders if one != other and LAYER[other] >= LAYER[one]]
    assert ("cli", "api") in folders
    assert upward == []
    assert len(list(graphlib.TopologicalSorter(imports).static_order())) == len(SOURCES)


def test_only_public_modules_stand_outside_the_folders():
    public = {"__init__", "__main__", "config", "types", "exceptions"}
    assert {path.stem for path in PACKAGE.glob("*.py")} == public


def test_sql_stays_in_the_index():
    users = {module for module, source in SOURCES.items() if "import apsw" in source or "SELECT " in source}
    assert users and all(module.startswith("index.") for module in users)


def test_keyword_search_of_unchanged_files_loads_no_parser_model_or_server(folder, mem):
    folder.note("memory/a.md", "The kiln is hot.")
    mem("init")
    mem("index")
    _, imports = run_mem(
        "-w", folder.root, "search", "kiln", "--strategy", "keyword", env={"PYTHONPROFILEIMPORTTIME": "1"}
    )
    loaded = {line.rpartition("| ")[2].strip() for line in imports.splitlines()}
    assert "apsw" in loaded and loaded.isdisjoint(
        {"memweave.markdown.note", "chardet", "onnxruntime", "mcp", "pydantic", "git", "rich"}
    )


def test_no_module_grows_past_600_lines():
    assert [module for module, source in SOURCES.items() if source.count("\n") > 600] == []
