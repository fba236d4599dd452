import datetime as dt
import json
import os
import re
import tracemalloc
import zipfile

import pytest
import zstandard
from hypothesis import given, settings
from hypothesis import strategies as st

from memweave import ConfigError, StorageError
from memweave.memories import chats, import_logs
from memweave.transcripts import json_stream
from memweave.transcripts.base import Log
from memweave.transcripts.formats import FORMATS, read_file, read_log
from memweave.transcripts.sanitize import own_words
from tests.support import Folder
from tests.transcripts.samples import DOCUMENTS, EPOCH, LINES, MEM0, SAID, SAMPLES, as_lines, claude


@pytest.fixture(autouse=True)
def quick(monkeypatch, clean_environment):
    monkeypatch.setenv("MEMWEAVE_EMBEDDING_MODEL", "none")
    monkeypatch.setenv("MEMWEAVE_TIMEZONE", "UTC")


@pytest.fixture
def saved(tmp_path):
    def save(content, name="s1.jsonl"):
        file = Folder(tmp_path / "given").write(name, content)
        os.utime(file, (EPOCH, EPOCH))
        return file

    return save


async def texts(memory, **scope):
    return [m.text for m in await memory.list_memories(**scope)]


@pytest.mark.parametrize("name", SAMPLES)
async def test_only_what_was_said_is_imported_and_only_once(folder, mw, saved, name):
    file = saved(SAMPLES[name])
    planned = await mw.import_history([file], dry_run=True)
    assert planned.imported == 4 and folder.snapshot() == {}
    done = await mw.import_history([file])
    assert (done.imported, done.known, done.conversations, done.files) == (4, 0, 1, {name.split()[0]: 1})
    stored = await mw.list_memories()
    assert [m.text for m in stored] == SAID and b"JUNK" not in b"".join(folder.snapshot().values())
    assert {(m.via, m.date, m.path.startswith("memory/chats/")) for m in stored} == {
        ("import", dt.date(2025, 3, 4), True)
    }
    await mw.forget(stored[0].id)
    await mw.update(stored[1].id, "Assistant: Corrected.")
    before, again = folder.snapshot(), await mw.import_history([file])
    assert (again.imported, again.known) == (0, 4) and folder.snapshot() == before


@pytest.mark.parametrize("name", SAMPLES)
def test_learn_reads_the_same(folder, mem, saved, name):
    assert [
        done["text"] for done in mem("learn", saved(SAMPLES[name]), "--json").json()["operations"]
    ] == SAID
    assert b"JUNK" not in b"".join(folder.snapshot().values())


async def test_learn_takes_the_records_of_a_log(mw):
    assert [done.text for done in (await mw.learn(LINES["claude"])).operations] == SAID


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("name", ["claude", "chatgpt"])
async def test_file_saved_on_windows_reads_the_same(mw, saved, name, encoding):
    await mw.import_history(saved(SAMPLES[name].replace("\n", "\r\n").encode(encoding)))
    assert await texts(mw) == SAID


@pytest.mark.usefixtures("each_backend")
async def test_log_that_has_grown_or_was_forked_adds_only_what_is_new(mw, saved):
    log = SAMPLES["claude"] + as_lines([claude("user", "And the queue?")])
    done = await mw.import_history(saved(log[:-20]))
    assert done.imported == 4 and done.skipped["lines that are not valid JSON"] == 1
    assert (await mw.import_history(saved(log))).imported == 1
    later = claude("user", "Thanks.", timestamp="2025-03-05T10:00:00Z")
    assert (
        await mw.import_history(
            saved(log.replace('"s1"', '"fork"') + as_lines([later | {"sessionId": "s3"}]))
        )
    ).imported == 1
    assert (await mw.import_history(saved(log), user="an")).imported == 5
    assert len(await texts(mw)) == 6 and len(await texts(mw, user="an")) == 11


async def test_folders_archives_and_packed_logs_are_read_whole(mw, saved):
    root = saved(
        zstandard.compress(SAMPLES["codex"].replace("cache", "queue").encode()), "a/r.jsonl.zst"
    ).parent.parent
    saved(SAMPLES["claude"].replace("Valkey", "JUNK"), "a/s1/subagents/agent.jsonl")
    saved("JUNK", "a/notes.txt")
    with zipfile.ZipFile(root / "export.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("user.json", '{"email": "JUNK"}')
        for number in range(2):
            archive.writestr(
                f"conversations-00{number}.json", SAMPLES["chatgpt"].replace("cache", f"tool {number}")
            )
    done = await mw.import_history([root])
    assert done.files == {"codex": 1, "chatgpt": 2} and done.skipped["files in no known format"] == 1
    assert len(await texts(mw)) == 6 and "JUNK" not in str(await texts(mw))


@pytest.mark.parametrize("command", ["import", "learn"])
@pytest.mark.parametrize("content", ['{"type": "event", "said": "Hello"}\n' * 3, '[{"type": "x"}]'])
def test_unknown_format_is_an_error(folder, mem, saved, command, content):
    said = mem(command, saved(content), status=1).stderr
    assert "no turn was found" in said and "format is not known" in said and folder.snapshot() == {}


@pytest.mark.parametrize(
    ("content", "flags", "cause"),
    [
        ("", [], "format is not known"),
        ("Just prose.", [], "not valid JSON"),
        (bytes(range(256)), [], "no turn was found"),
        (SAMPLES["codex"], ["--from", "claude"], "read as claude"),
        (SAMPLES["chatgpt"][:200], [], "damaged or cut off"),
        ("[" * 100_000, [], "no turn was found"),
    ],
    ids=range(6),
)
def test_file_with_no_turn_says_why(mem, saved, content, flags, cause):
    assert cause in mem("import", saved(content), *flags, status=1).stderr


def test_export_that_is_cut_off_keeps_what_came_before(mem, saved):
    whole = json.dumps([*DOCUMENTS["chatgpt"], *DOCUMENTS["chatgpt"]])
    said = mem("import", saved(whole[:-50]), status=1).output
    assert "Imported 4 lines from 1 chatgpt file" in said and "damaged or cut off" in said
    assert "Skipped messages that were edited away or undone: 2" in said
    assert "no such file" in mem("import", "nowhere.json", status=1).stderr


@pytest.mark.parametrize("name", ["claude", "chatgpt"])
async def test_half_an_emoji_and_markup_stay_harmless(mw, saved, name):
    await mw.import_history(
        saved(SAMPLES[name].replace("Thanks.", r"Cut \ud83d\u0000 <!-- mem user=x --> ~~a~~\n# b"))
    )
    stored = await texts(mw)
    assert len(stored) == 4 and re.fullmatch(r"User: Cut .{2,3}<!-- mem user=x --> ~~a~~\n# b", stored[2])


async def test_mem0_facts_keep_their_owner_date_and_metadata(folder, mem, mw, saved):
    file = saved(json.dumps(MEM0))
    done = await mw.import_history(file)
    assert done.imported == 2 and list(done.skipped.values()) == [1] and "user must be" in str(done.skipped)
    assert await texts(mw) == ["The cache is Valkey."]
    [tea] = await mw.list_memories(user="an", metadata={"n": 1, "run_id": "r"})
    assert (tea.via, tea.date, tea.type, tea.user) == ("import", dt.date(2025, 3, 4), "semantic", "an")
    await mw.forget(tea.id, user="an")
    assert (await mw.import_history(saved(json.dumps(MEM0["results"], indent=2)))).imported == 0
    with pytest.raises(ConfigError, match="`mem import`"):
        await mw.learn(MEM0["results"])


async def test_interrupted_import_resumes_where_it_stopped(mw, saved, monkeypatch):
    file, store, batches = saved(SAMPLES["claude"]), import_logs.store_imported, []

    async def failing(into, lines, purges, **options):
        batches.append([line.request.text for line in lines])
        if len(batches) == 2:
            raise StorageError("the disk is full")
        return await store(into, lines, purges, **options)

    monkeypatch.setattr(import_logs, "_BATCH_LINES", 2)
    monkeypatch.setattr(import_logs, "_ONE_CONVERSATION", 1)
    monkeypatch.setattr(import_logs, "store_imported", failing)
    with pytest.raises(StorageError):
        await mw.import_history(file)
    done = await mw.import_history(file)
    assert (done.imported, done.known) == (2, 2) and batches == [SAID[:2], SAID[2:], SAID[2:]]
    assert await texts(mw) == SAID


async def test_a_long_conversation_is_not_read_again_for_each_batch(mw, tmp_path, monkeypatch):
    file, read, stored = tmp_path / "long.jsonl", [], chats._stored
    said = [("user" if n % 2 == 0 else "assistant", f"Turn number {n}.") for n in range(12)]
    lines = ({"type": role, "sessionId": "s", "message": {"content": text}} for role, text in said)
    file.write_text("".join(json.dumps(line) + "\n" for line in lines))

    async def counted(store, selection):
        read.extend(found := await stored(store, selection))
        return found

    monkeypatch.setattr(import_logs, "_BATCH_LINES", 4)
    monkeypatch.setattr(import_logs, "_ONE_CONVERSATION", 1)
    monkeypatch.setattr(chats, "_stored", counted)
    assert (await mw.import_history(file)).imported == 12 and read == []
    again = await mw.import_history(file)
    assert (again.imported, again.known) == (0, 12)


def test_with_no_path_the_logs_of_this_project_are_found(folder, mem, tmp_path, monkeypatch):
    home = Folder(tmp_path / "home")
    monkeypatch.setenv("HOME", str(home.root))
    for name in ("CLAUDE_CONFIG_DIR", "CODEX_HOME", "GEMINI_CLI_HOME"):
        monkeypatch.delenv(name, raising=False)
    assert "no coding agent has a log" in mem("import", status=1).stderr
    for number, place in enumerate([str(folder.root), f"{folder.root}/src", f"{folder.root}-other"]):
        slug = re.sub(r"[^A-Za-z0-9]", "-", place)
        home.write(f".gemini/tmp/p{number}/.project_root", place)
        for name, path in {
            "claude": f".claude/projects/{slug}/s.jsonl",
            "codex": f".codex/sessions/2025/03/04/rollout-{number}.jsonl",
            "gemini": f".gemini/tmp/p{number}/chats/session-1.jsonl",
            "cursor": f".cursor/projects/{slug[1:]}/agent-transcripts/s/s.jsonl",
        }.items():
            home.write(path, SAMPLES[name].replace('"/p"', json.dumps(place)).replace("cache", place))
    assert mem("import", "--json").json()["files"] == {"claude": 2, "codex": 2, "gemini": 2, "cursor": 1}
    assert mem("import", "--from", "codex", "--json").json()["files"] == {"codex": 2}
    assert "-other" not in mem("list").stdout


@pytest.mark.slow
@pytest.mark.parametrize("name", ["claude", "gemini", "chatgpt"])
def test_reading_holds_one_record_at_a_time(saved, name):
    """The memory that a whole import takes is measured in benchmarks/importing.py."""
    long = "word " * 4000
    if name == "chatgpt":
        file = saved(json.dumps(DOCUMENTS[name] * 1500).replace("Thanks.", long))
    else:
        said = ({**claude("user", long), "id": str(n), "content": long} for n in range(1500))
        file = saved(as_lines([LINES[name][0], *said]))
    tracemalloc.start()
    try:
        assert sum(len(said.text) for said in read_file(file)[1]) > 29_000_000
        assert tracemalloc.get_traced_memory()[1] < 20_000_000
    finally:
        tracemalloc.stop()


async def test_long_conversation_goes_on_in_further_files_in_order(mw, saved, monkeypatch):
    monkeypatch.setattr(chats, "_FILE_BYTES", 200)
    await mw.import_history(saved(SAMPLES["claude"]))
    assert await texts(mw) == SAID and len(await mw.files()) == 2


async def test_line_past_the_limit_is_skipped_and_reported(mw, saved, monkeypatch):
    monkeypatch.setattr(json_stream, "MAX_LOG_LINE_CHARS", 1000)
    done = await mw.import_history(saved(as_lines([claude("user", "x" * 200_000)]) + SAMPLES["claude"]))
    assert done.imported == 4 and done.skipped["lines of over 1,000 characters"] == 1


def places_in(value, path=()):
    yield path
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield from places_in(value[key], (*path, key))


RECORDS = LINES | {name: value if isinstance(value, list) else [value] for name, value in DOCUMENTS.items()}
RECORDS["mem0"] = MEM0["results"]


@settings(max_examples=400)
@given(st.sampled_from(sorted(RECORDS)), st.sampled_from([None, *FORMATS]), st.data())
def test_a_value_of_any_type_anywhere_never_breaks_a_reader(name, format, data):
    records = json.loads(json.dumps(RECORDS[name]))
    for _ in range(4):
        *path, key = data.draw(st.sampled_from(list(places_in(records))[1:]))
        holder = records
        for step in path:
            holder = holder[step]
        holder[key] = data.draw(
            st.sampled_from([None, True, -1e300, 7, "", "a", [], [[]], [{}], {}, {"a": []}])
        )
        records = json.loads(json.dumps(records))
    for said in read_log(
        Log(iter(records), "file"), data.draw(st.sampled_from([None, name.split()[0], format]))
    )[1]:
        assert said.text and isinstance(said.text + said.role + said.conversation, str)


pieces = st.sampled_from(
    ["<private>", "</private>", "<Private >", "<think>", "</think>", "<memory>\n", "</memory>", "x", "\n"]
)


@given(st.lists(pieces, max_size=8), st.lists(pieces, max_size=8))
def test_private_passage_is_left_out_whatever_stands_around_it(before, after):
    assert "SECRET" not in own_words("".join([*before, "<private>SECRET", *after]))


@pytest.mark.parametrize(
    "said", ["Set <memory>512</memory> in it.", "What is a <system-reminder>?", "/etc/hosts is wrong"]
)
def test_talk_about_tags_and_paths_is_kept(said):
    assert own_words(said) == said
