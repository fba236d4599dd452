import pytest

pytestmark = pytest.mark.usefixtures("each_backend")


@pytest.fixture(autouse=True)
def keywords_only(folder):
    folder.write("memweave.toml", "[embedding]\nmodel = 'none'\n")


def test_a_memorys_life(folder, mem):
    folder.git("init")
    flags = ("--user", "an")
    stored = mem(
        "remember", "We cache with Redis.", *flags, "--pin", "--ttl", "7d", "--meta", "a=b=c", "--json"
    ).json()
    assert (stored["user"], stored["pinned"], stored["metadata"]) == ("an", True, {"a": "b=c"}) and stored[
        "expires"
    ]
    assert "Already known" in mem("remember", "We cache with Redis.", *flags, "--ttl", "1d").stdout
    assert f"+ {stored['id']}  We cache with Redis." in mem("diff").stdout
    assert "Memory: add 1" in mem("commit").stdout
    assert mem(
        "update", stored["id"], "-", *flags, "--reason", "licence", "--json", input="用Valkey做缓存\n"
    ).json()["pinned"]
    assert (
        "was: We cache with Redis." in mem("diff").stdout
        and mem("diff", "--json").json()[0]["kind"] == "changed"
    )
    [hit] = mem("search", "缓存", *flags, "--meta", "a=b=c", "--json").json()
    assert (hit["id"], hit["user"], hit["agent"], hit["type"]) == (stored["id"], "an", None, "semantic")
    assert "用Valkey做缓存" in mem("context", *flags).stdout and mem("context").stdout == ""
    assert "No memories" in mem("list").stdout and stored["id"] in mem("list", "--all-scopes").stdout
    mem("commit", "-m", "Second")
    assert len(mem("log", "--json").json()) == len(mem("history", stored["id"], *flags, "--json").json()) == 2
    assert 'Revert "Second"' in mem("revert", "HEAD").stdout
    assert "Forgot" in mem("forget", stored["id"], *flags).stdout
    assert "Would remove 0 memories" in mem("prune", "--dry-run", "--max-age", "episodic=30d").stdout
    assert (
        "Removed 1 memory and 1 file. The text may remain in: git's history"
        in mem("purge", "--yes", *flags).stdout
    )


def test_preferences(mem):
    mem("prefs", "set", "currency", "VND", "--user", "an")
    assert mem("prefs", "set", "decimals", "2", "--user", "an", "--json").json() == {
        "currency": "VND",
        "decimals": 2,
    }
    assert mem("prefs", "get", "currency", "--user", "an").stdout == "VND\n"
    mem("prefs", "unset", "currency", "--user", "an")
    assert mem("prefs", "get", "--user", "an", "--json").json() == {"decimals": 2}


@pytest.mark.parametrize(
    "content",
    [
        "One.\r\n\r\n- Two.\r\n",
        '{"text": "One."}\n{"text": "Two.", "type": "decision"}\n',
        '["One.", {"text": "Two."}]',
    ],
)
def test_batch_is_imported(folder, mem, content):
    file = folder.write("export.txt", content.encode("utf-16"))
    assert "Remembered 2 memories; 0 already" in mem("remember", "--batch", file, "--user", "an").stdout
    assert [item["text"] for item in mem("list", "--user", "an", "--json").json()] == ["One.", "Two."]


@pytest.mark.parametrize(
    ("arguments", "status", "named"),
    [
        (["remember", ""], 2, "TEXT is empty"),
        (["remember", "x", "--ttl", "soon"], 2, "--ttl"),
        (["remember", "x", "--meta", "novalue"], 2, "KEY=VALUE"),
        (["remember", "x", "--file", "/tmp/x.md"], 1, "outside the workspace"),
        (["remember", "--batch", "absent.jsonl"], 1, "absent.jsonl"),
        (["forget", "nope"], 1, "no memory 'nope'"),
        (["search", "x", "--also", "no/such"], 1, "does not exist"),
        (["diff"], 1, "git init"),
    ],
)
def test_error_names_its_cause_and_changes_nothing(folder, mem, arguments, status, named):
    before = folder.snapshot()
    assert named in mem(*arguments, status=status).stderr and folder.snapshot() == before


def test_stray_line_in_json_lines_is_refused_not_stored(folder, mem):
    file = folder.write("export.txt", '// exported today\n{"text": "One."}\n')
    assert "export.txt:1: not valid JSON" in mem("remember", "--batch", file, status=1).stderr
