import json

import pytest

from memweave.cli.commands import load
from tests.support import SOFTWARE_NOTES, run_cli, run_mem

KEYWORD = ("--strategy", "keyword")


@pytest.fixture(autouse=True)
def notes(folder):
    folder.note("memory/2026-04-10.md", *SOFTWARE_NOTES)


def test_search_shows_place_date_score_and_highlights(mem):
    head, text = mem("search", "which", "cache?").stdout.splitlines()[:2]
    place, date, score, _ = head.split()
    assert (place, date, text) == ("memory/2026-04-10.md:2", "2026-04-10", f"  - {SOFTWARE_NOTES[1]}")
    assert 0.35 < float(score) <= 1
    assert "\x1b[33m\x1b[1mcache\x1b[0m" in mem("search", "cache", *KEYWORD, color=True).stdout
    assert "keyword 0." in mem("search", "cache", "--explain", *KEYWORD).stdout


def test_json_is_one_value_even_with_warnings(folder, mem):
    folder.write("memory/bad.md", "---\ntitle: *Draft*\n---\n")
    result = mem("search", "Valkey", "--json", "-n", 1, "--snippet-chars", 20)
    [hit] = result.json()
    assert hit.keys() >= {
        "path",
        "start_line",
        "end_line",
        "score",
        "snippet",
        "source",
        "vector_score",
        "text_score",
    }
    assert "Valkey" in hit["snippet"] and len(hit["snippet"]) <= 20
    assert "warning: memory/bad.md" in result.stderr


def test_no_results_is_no_failure_and_gives_score_and_threshold(mem):
    assert (
        "the best score was 0." in (said := mem("search", "photosynthesis in ferns").stdout)
        and "0.35" in said
    )
    assert mem("search", "photosynthesis in ferns", "--json").json() == []


def test_workspace_may_follow_the_command(folder):
    assert run_cli("files", "-w", folder.root, "--json").json()[0]["chunks"] == 3


def test_maintenance_commands_report_what_they_did(folder, mem):
    assert mem("index", "--json", "-q").json()["embeddings_computed"] == 3
    assert "Indexed 0 of 1 file" in mem("index").stdout
    folder.note("memory/b.md", "More.")
    folder.write(".memweave/index.sqlite", "garbage" * 100)
    assert mem("rebuild-index", "--json").json()["chunks_created"] == 4
    assert mem("stats", "--json").json()["chunks"] == 4
    assert "granite-embedding-97m-multilingual-r2" in mem("stats").stdout
    assert {finding["status"] for finding in mem("doctor", "--json").json()} == {"ok"}
    assert "memory/b.md" in mem("files").stdout


@pytest.mark.parametrize(
    ("lines", "shown"), [("", slice(3)), (":2", slice(1, 2)), (":1-2", slice(2)), (":2-", slice(1, 3))]
)
def test_get_prints_lines(mem, lines, shown):
    assert mem("get", f"memory/2026-04-10.md{lines}").stdout == "".join(
        f"- {n}\n" for n in SOFTWARE_NOTES[shown]
    )


def test_init_starts_an_empty_memory_once(tmp_path):
    assert run_cli("init", "-w", tmp_path / "new", "--json").json()["created"] == [
        "memweave.toml",
        "memory/MEMORY.md",
        "memory/.gitattributes",
    ]
    assert "Already a workspace" in run_cli("init", "-w", tmp_path / "new").stdout


@pytest.mark.parametrize(
    ("arguments", "status", "named"),
    [
        (["search", " "], 2, "QUERY is empty"),
        (["search", "x", "-n", "0"], 2, "--max-results"),
        (["search", "x", "--min-score", "nan"], 2, "--min-score"),
        (["search", "x", "--since", "May"], 2, "not a date"),
        (["search", "x", "--strategy", "fuzzy"], 2, "hybrid"),
        (["search", "x", "--no-decay", "--decay-half-life-days", "3"], 2, "exclude each other"),
        (["search", "x", "-w", "no/such/folder"], 1, "does not exist"),
        (["get", "MEMORY.md", "--type", "x"], 2, "No such option"),
        (["get", "memory/2026-04-10.md:3-1"], 2, "FIRST cannot be above LAST"),
        (["get", "gone.md"], 1, "not a memory file"),
    ],
)
def test_error_names_its_cause(mem, arguments, status, named):
    result = mem(*arguments, status=status)
    assert named in result.stderr and result.stdout == ""


def test_traceback_only_with_debug(folder):
    assert "Traceback" not in run_mem("-w", folder.root, "get", "gone.md", status=1)[1]
    assert "Traceback" in run_mem("-w", folder.root, "get", "gone.md", "--debug", status=1)[1]


def test_note_cannot_drive_the_terminal(folder, mem):
    folder.note("memory/evil\x1b[2J.md", "zeppelin \x1b]0;owned\x07 \x9b2J")
    for arguments in (
        ["search", "zeppelin", *KEYWORD],
        ["search", "zeppelin", "--json", *KEYWORD],
        ["files"],
    ):
        out = mem(*arguments, color=True, env={"NO_COLOR": "1"}).stdout
        assert "evil" in out and not set(out) & set("\x1b\x07\x9b")


def test_chinese_survives_a_c_locale(folder):
    folder.note("memory/zh.md", "用Valkey做缓存")
    out, _ = run_mem("-w", folder.root, "search", "缓存", "--json", *KEYWORD, env={"LC_ALL": "C"})
    assert json.loads(out)[0]["snippet"] == "- 用Valkey做缓存"


def test_help_lists_every_command_once_with_its_whole_description(mem):
    shown = " ".join(mem("--help").stdout.split())
    for name, command in load().commands.items():
        assert shown.count(f" {name} {' '.join(command.help.split(chr(10) * 2)[0].split())}") == 1


@pytest.mark.parametrize("pending", [False, True])
def test_update_changes_the_type(mem, pending):
    name = mem("remember", "We cache with Valkey.", "--type", "idea", "--json").json()["id"]
    done = mem("update", name, "--type", "decision", "--json", *(["--pending"] if pending else [])).json()
    if pending:
        assert mem("show", name, "--json").json()["type"] == "idea"
        mem("approve", done["id"])
    assert mem("show", name, "--json").json()["type"] == "decision"
