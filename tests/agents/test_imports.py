"""What `mem import` finds by itself, and real exports' oddities."""

import datetime as dt
import io
import json
import zipfile

import pytest

from memweave.transcripts.agent_logs import claude_slug
from tests.support import Folder, run_cli

pytestmark = pytest.mark.usefixtures("no_model")


@pytest.fixture(autouse=True)
def workspace(project):
    run_cli("setup", "claude")


def lines(*records):
    return "".join(json.dumps(record) + "\n" for record in records)


def listed(*flags):
    return run_cli("list", "--json", *flags).json()


def texts():
    return [memory["text"] for memory in listed()]


def zipped(**members):
    with zipfile.ZipFile(data := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name.replace("_", "."), content)
    return data.getvalue()


def chatgpt(*messages):
    nodes = {
        str(n): {
            "parent": str(n - 1),
            "message": {
                "author": {"role": role},
                "create_time": 1.7e9 + n,
                "content": {"content_type": "multimodal_text", "parts": [part]},
            },
        }
        for n, (role, part) in enumerate(messages)
    }
    return json.dumps([{"id": "c", "mapping": nodes, "current_node": str(len(nodes) - 1)}])


def test_chatgpt_voice_is_kept_markers_go_and_an_inner_archive_is_read(tmp_path):
    answer = 'Go to \ue200entity\ue202["city","Huế",0]\ue201 in May. \ue200cite\ue202turn0search1\ue201'
    export = chatgpt(
        ("user", {"content_type": "audio_transcription", "text": "Where to?"}), ("assistant", answer)
    )
    file = Folder(tmp_path).write(
        "export.zip", zipped(chats_zip=zipped(conversations_json=export, a_png="x"), bad_zip="x")
    )
    done = run_cli("import", file, "--json").json()
    assert texts() == ["User: Where to?", "Assistant: Go to Huế in May."]
    assert sorted(done["skipped"].values()) == [1, 1]


def test_an_answer_that_version_1_1_stored_with_its_markers_is_not_doubled(project, tmp_path):
    answer = "In May. \ue200cite\ue202turn0search1\ue201"
    mark = "<!-- mem id=abcd2345 at=2023-11-14T22:13+00:00 src=c via=import -->"
    project.note("memory/chats/old.chat.md", f"[episodic] Assistant: {answer} {mark}")
    file = Folder(tmp_path).write("conversations.json", chatgpt(("assistant", answer)))
    assert run_cli("import", file, "--json").json()["imported"] == 0


def test_a_manifest_says_what_to_download(tmp_path):
    files = [
        {
            "export_url": "https://example.com/a",
            "category": "conversations",
            "filename": "conversations-000.zip",
        }
    ]
    file = Folder(tmp_path).write(
        "manifest-1.json", json.dumps({"total_files": 1, "data_files": files}, indent=2)
    )
    assert "download the conversations archive" in run_cli("import", file, status=1).stderr


def test_mem0_keeps_its_expiry_and_categories(tmp_path):
    fact = {
        "id": "1",
        "memory": "Trial ends soon.",
        "expiration_date": "2099-01-02",
        "categories": ["billing"],
    }
    run_cli("import", Folder(tmp_path).write("mem0.json", json.dumps({"results": [fact]})))
    [memory] = listed()
    assert memory["expires"].startswith("2099-01-02") and memory["metadata"] == {"categories": ["billing"]}


def test_cursors_log_is_dated_by_its_prompts_and_loses_its_redacted_thoughts(tmp_path):
    said = [
        (
            "user",
            "<timestamp>Sunday, Aug 2, 2026, 12:16 PM (UTC+5:30)</timestamp>\n"
            "<user_query>\nWhy?\n</user_query>",
        ),
        ("assistant", "The token had expired.\n\n[REDACTED]"),
        ("assistant", "[REDACTED]"),
    ]
    records = (
        {"role": role, "message": {"content": [{"type": "text", "text": text}]}} for role, text in said
    )
    run_cli("import", file := Folder(tmp_path).write("a.jsonl", lines(*records)))
    assert texts() == ["User: Why?", "Assistant: The token had expired."]
    assert {dt.datetime.fromisoformat(m["at"]) for m in listed()} == {
        dt.datetime(2026, 8, 2, 6, 46, tzinfo=dt.UTC)
    }
    assert run_cli("import", file, "--json").json()["imported"] == 0


def test_a_fork_of_a_fork_and_a_sibling_worktree_are_imported_once(home, project, tmp_path):
    project.git("commit", "-q", "--allow-empty", "-m", "Start")
    project.git("worktree", "add", "-q", tree := tmp_path / "tree")
    for n, parent in enumerate([None, "t0", "t1"]):
        meta = {"id": f"t{n}", "cwd": str(tree if n == 1 else project.root), "forked_from_id": parent}
        said = [{"type": "user_message", "message": f"Step {step}."} for step in range(n + 1)]
        records = [
            {"type": "session_meta", "payload": meta},
            *({"type": "event_msg", "payload": p} for p in said),
        ]
        timed = (record | {"timestamp": "2026-01-05T10:00:00Z"} for record in records)
        home.write(f".codex/sessions/2026/01/05/rollout-{n}.jsonl", lines(*timed))
    assert run_cli("import", "--json").json()["files"] == {"codex": 3}
    assert texts() == [f"User: Step {n}." for n in range(3)]


def test_built_in_memories_are_searchable_and_out_of_git_until_approved(home, project):
    folder = f".claude/projects/{claude_slug(project.root)}/memory"
    home.write(f"{folder}/MEMORY.md", "# Index\n\n- [Deploys](deploys.md) — when\n- The cache is Valkey.\n")
    home.write(
        f"{folder}/deploys.md",
        "---\nname: Deploys\ntype: feedback\n---\nNever deploy on Fridays.\n\n**Why:** Nobody is on call.\n",
    )
    home.write(".claude/projects/-another/memory/MEMORY.md", "- Not ours.\n")
    home.write(".codex/memories/MEMORY.md", "- Of all projects.\n")
    said = run_cli("import").stdout
    assert "2 claude-memory files" in said and "Skipped the memory of Codex" in said
    assert texts() == ["The cache is Valkey.", "Never deploy on Fridays.\n\n**Why:** Nobody is on call."]
    [hit] = run_cli("search", "Fridays", "--json").json()
    assert b"Fridays" not in b"".join(project.snapshot().values()) and run_cli("diff", "--json").json() == []
    assert run_cli("approve", hit["id"], "--json").json()["path"] == "memory/facts.md"
    assert [change["id"] for change in run_cli("diff", "--json").json()] == [hit["id"]]
    run_cli("purge", next(m["id"] for m in listed() if "Valkey" in m["text"]))
    assert run_cli("import", "--json").json()["imported"] == 0 and len(texts()) == 1


def test_openclaws_dreams_give_the_fact_once_and_no_bookkeeping(project):
    fact = "Backups move to Glacier."
    candidate = f"- Candidate: Ops: {fact}\n  - confidence: 0.58\n  - status: staged\n"
    block = f"## Light Sleep\n<!-- openclaw:dreaming:light:start -->\n{candidate}"
    project.write(
        "memory/2026-04-05.md", f"- {fact}\n\n{block}<!-- openclaw:dreaming:light:end -->\n- Keys rotate.\n"
    )
    project.write("memory/2026-04-06.md", f"{block}\n## Ops\n- Logs rotate.\n")
    project.write("memory/dreaming/light/2026-04-05.md", candidate)
    project.write(
        "MEMORY.md",
        f"<!-- openclaw-memory-promotion:m:1:1 -->\n"
        f"- {fact} [score=0.87 recalls=0 source=memory/2026-04-05.md:1-1]\n",
    )
    assert [hit["snippet"].strip() for hit in run_cli("search", "Glacier backups", "--json").json()] == [
        f"- {fact}"
    ]
    assert sorted(set(texts())) == [fact, "Keys rotate.", "Logs rotate."]
