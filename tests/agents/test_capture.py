"""Every turn is kept once, and what was erased, forgotten or marked private stays so."""

import datetime as dt
import json
import random
import resource
import subprocess

import apsw
import pytest

from memweave.agents.adapters import ADAPTERS
from memweave.agents.adapters.base import Event
from tests.agents.conftest import Project, Talk
from tests.support import Folder, run_cli, start_mem

FACT = "The staging database is called tortoise."
QUESTION = "What is the staging database called?"
SAID = ["yes", "run the tests", "yes", "run the tests", "run the tests"]


@pytest.fixture
def talk(project, no_model):
    run_cli("setup", "claude")
    return Talk("claude", project.root)


@pytest.fixture
def log(tmp_path):
    """Writes the agent's log of these texts, which take turns between the user and the assistant."""

    def written(*texts, session="talk-1", start=None):
        records = [
            {
                "type": ("user", "assistant")[n % 2],
                "sessionId": session,
                "timestamp": start and (start + dt.timedelta(seconds=n)).isoformat(),
                "message": {"content": text},
            }
            for n, text in enumerate(texts)
        ]
        return Folder(tmp_path).write(f"{session}.jsonl", "\n".join(map(json.dumps, records)))

    return written


def imported(file):
    return run_cli("import", file, "--json").json()["imported"]


def words(project):
    return [text.partition(": ")[2] for text in project.chats_and_imports()]


def id_of(text):
    return next(m["id"] for m in run_cli("list", "--json").json() if m["text"].endswith(text))


def traces(tmp_path, word):
    files = (file for file in tmp_path.rglob("*") if file.is_file() and file.suffix != ".jsonl")
    return [file for file in files if word.encode() in file.read_bytes()]


def test_repeated_words_are_all_kept_and_an_import_adds_nothing(project, talk, log):
    whole = [text for prompt in SAID for text in (prompt, "Done.")]
    for prompt in SAID:
        talk.exchange(prompt, "Done.")
    assert words(project) == whole and imported(log(*whole)) == 0
    assert imported(log(*whole, "yes", "Done.")) == 2 and words(project) == [*whole, "yes", "Done."]


def test_import_keeps_repeats_and_gives_the_ids_that_a_hook_would(project, talk, log):
    whole = [text for prompt in SAID for text in (prompt, "Done.")]
    assert [imported(log(*whole)) for _ in range(2)] == [10, 0] and words(project) == whole
    ids = [memory["id"] for memory in run_cli("list", "--json").json()]
    for file in (project.root / ".git/memweave/chats").iterdir():
        file.unlink()
    for prompt in SAID:
        talk.exchange(prompt, "Done.")
    assert [memory["id"] for memory in run_cli("list", "--json").json()] == ids


def test_two_sessions_that_say_the_same_in_one_minute_keep_their_turns(project, talk, log):
    now = dt.datetime.now(dt.UTC)
    assert imported(log("Fix the oven.", "Shall I?", "yes", "Done.", start=now)) == 4
    assert imported(log("Fix the roof.", "Shall I?", "yes", "Done.", session="talk-2", start=now)) == 4


def test_event_that_two_hooks_report_is_recorded_once(project, talk):
    talk.ask(FACT)
    talk.send("prompt", prompt=FACT)
    talk.answer("Noted.")
    talk.answer("Noted.")
    assert words(project) == [FACT, "Noted."]


def test_import_while_a_prompt_waits_does_not_double_it(project, talk, log):
    talk.ask(FACT)
    assert imported(log(FACT, start=dt.datetime.now(dt.UTC))) == 1
    talk.answer("Noted.")
    assert words(project) == [FACT, "Noted."]


@pytest.mark.parametrize("seed", range(12))
def test_purged_turn_does_not_return_wherever_the_hooks_began(project, talk, log, tmp_path, seed):
    rng = random.Random(seed)
    whole = [
        rng.choice(["yes", f"Prompt {n}.", f"Prompt {n}."]) if n % 2 == 0 else f"Answer {n}."
        for n in range(12)
    ]
    first = rng.choice([0, 2, 4, 12])  # with 12, nothing is captured
    for place in range(first, 12, 2):
        talk.exchange(*whole[place : place + 2])
    file = log(*whole, start=rng.choice([None, dt.datetime.now(dt.UTC)]))
    if first == 12:
        imported(file)
    gone = rng.sample([text for text in whole[first % 12 :] if text != "yes"], 2)
    for text in gone:
        run_cli("purge", id_of(text))
    imported(file)
    assert sorted(words(project)) == sorted(text for text in whole if text not in gone)
    assert imported(file) == 0 and [traces(tmp_path, text) for text in gone] == [[], []]


def test_turn_that_version_one_stored_leaves_nothing_of_its_words_and_does_not_return(project, talk, log):
    old = [("k3v9x2ab", "User: Hello."), ("p7d2m4qe", "Assistant: Hi."), ("w5n8c1hd", f"User: {FACT}")]
    mark = "at=2026-06-01T09:30+00:00 src=talk-1 via=chat"
    project.note("memory/chats/old.chat.md", *(f"[episodic] {t} <!-- mem id={i} {mark} -->" for i, t in old))
    run_cli("purge", "w5n8c1hd")
    assert imported(log("Hello.", "Hi.", FACT, "Hi.", "Hello.")) == 2
    assert words(project) == ["Hello.", "Hi.", "Hi.", "Hello."]
    assert "w5n8c1hd" not in project.read(".git/memweave/chats/.erased")  # it was a hash of the words


def test_purged_turn_does_not_return_through_a_fork(project, talk, log):
    start, whole = dt.datetime(2026, 6, 1, tzinfo=dt.UTC), ["Hello.", "Hi.", FACT, "Noted."]
    imported(log(*whole, start=start))
    run_cli("purge", id_of(FACT))
    assert imported(log(*whole, "More.", session="fork", start=start)) == 1


@pytest.mark.parametrize("was_imported", [False, True])
def test_purged_conversation_does_not_return_through_a_fork(project, talk, log, was_imported):
    start, whole = dt.datetime(2026, 6, 1, tzinfo=dt.UTC), ["Hello.", "Hi.", FACT, "Noted."]
    parent, fork = log(*whole, start=start), log(*whole, "More.", session="fork", start=start)
    imported(parent)
    assert not was_imported or imported(fork) == 1
    run_cli("purge", "--conversation", "talk-1")
    run_cli("import", fork, *([] if was_imported else [parent]))
    assert words(project) == ["More."]


def test_import_does_not_restore_a_line_that_was_deleted_in_an_editor(project, talk, log):
    file = log("Hello.", "Hi.", FACT, "Noted.", start=dt.datetime(2026, 6, 1, tzinfo=dt.UTC))
    imported(file)
    [chat] = (project.root / ".git/memweave/chats").glob("*.md")
    chat.write_text("".join(line for line in chat.read_text().splitlines(True) if FACT not in line))
    assert imported(file) == 0 and words(project) == ["Hello.", "Hi.", "Noted."]


@pytest.mark.parametrize("how", ["update", "editor", "retention"])
def test_import_does_not_undo_a_correction_or_an_expiry(project, talk, log, monkeypatch, how):
    talk.exchange("My number is 555-0142, call me tomorrow.", "Noted.")
    [file] = (project.root / ".git/memweave/chats").glob("*.md")
    if how == "update":
        run_cli("update", id_of("tomorrow."), "User: Something else.")
    elif how == "editor":
        file.write_text(file.read_text().replace("555-0142", "…"))
    else:
        file.write_text(file.read_text().replace(f"at={dt.date.today().year}", "at=2020"))
        monkeypatch.setenv("MEMWEAVE_CAPTURE_RETENTION", "30d")
        talk.start("resume")
    assert imported(log("My number is 555-0142, call me tomorrow.", "Noted.")) == 0


def test_purged_conversation_takes_its_waiting_prompt_and_that_ones_answer(project, talk, log, tmp_path):
    talk.exchange("Hello.")
    talk.ask(FACT)
    run_cli("purge", "--conversation", "talk-1")
    assert traces(tmp_path, "tortoise") == []
    talk.answer("So it is tortoise.")
    talk.exchange("Something new.")
    assert imported(log("Hello.", "OK", FACT, "So it is tortoise.", "Something new.", "OK")) == 0
    assert words(project) == ["Something new.", "OK"] and traces(tmp_path, "tortoise") == []
    assert not run_cli("remember", FACT, "--json").json()["duplicate"]


@pytest.mark.parametrize(
    ("said", "stored", "asked", "word"),
    [
        (FACT, FACT, QUESTION, "tortoise"),
        (
            f"Good morning. By the way, {FACT.lower()}",
            "Our staging database is named tortoise.",
            QUESTION,
            "tortoise",
        ),
        (
            "Máy chủ thử nghiệm tên là con rùa.",
            "Máy chủ thử nghiệm tên là con rùa.",
            "Máy chủ thử nghiệm tên là gì?",
            "rùa",
        ),
        ("测试数据库的名字叫乌龟。", "测试数据库叫乌龟。", "测试数据库的名字叫什么？", "乌龟"),
    ],
)
@pytest.mark.parametrize("then", [[], ["purge"], ["purge", "ID"]])
def test_forgotten_fact_does_not_come_back_from_the_chat(project, talk, said, stored, asked, word, then):
    talk.exchange(said)
    assert word in Talk("claude", project.root, "before").ask(asked)
    name = run_cli("remember", stored, "--json").json()["id"]
    run_cli("forget", name)
    if then:
        run_cli(*(name if part == "ID" else part for part in then))
    later = Talk("claude", project.root, "after")
    assert word not in later.ask(asked) + later.start()


def test_search_leaves_out_the_turn_of_a_forgotten_fact_but_not_its_neighbours(project, talk):
    talk.exchange(FACT, "The staging database has nightly backups.")
    run_cli("forget", run_cli("remember", FACT, "--json").json()["id"])
    found = run_cli("search", "staging database").stdout
    assert "backups" in found and "tortoise" not in found


@pytest.mark.parametrize("way", ["hooks", "import", "learn"])
@pytest.mark.parametrize(
    ("passage", "answers", "hidden"),
    [
        (
            "Marta earns 91000 at Zorblatt",
            ["I see that Marta earns 91000 at Zorblatt.", "So ZORBLATT pays 91,000."],
            ["marta", "91", "zorblatt"],
        ),
        (
            "chị Lan bị tiểu đường",
            ["Tôi biết chị Lan bị tiểu đường.", "Bệnh tieu duong."],
            ["lan", "tiểu", "tieu"],
        ),
        ("王芳得了糖尿病", ["王芳得了糖尿病。", "糖尿病需要注意。"], ["王芳", "糖尿", "尿病"]),
    ],
)
def test_answers_that_repeat_a_private_passage_are_masked(
    project, talk, log, tmp_path, way, passage, answers, hidden
):
    whole = [
        f"Plan the budget. <private>{passage}</private>",
        answers[0],
        "Go on.",
        f"{answers[1]} The budget is done.",
    ]
    if way == "hooks":
        talk.exchange(*whole[:2])
        talk.exchange(*whole[2:])
    else:
        run_cli(way, log(*whole))
    listed = run_cli("list", "--json").json()
    stored = " ".join(memory["text"] for memory in listed).lower()
    assert (
        len(listed) == 4
        and "the budget is done." in stored
        and [w for w in hidden if w in stored.replace("plan", "")] == []
    )
    assert traces(tmp_path, passage.split()[-1]) == []


@pytest.mark.parametrize("flags", [[], ["--global"]])
@pytest.mark.parametrize("goes_there_later", [False, True])
def test_nested_repository_can_turn_capture_off(project, no_model, tmp_path, flags, goes_there_later):
    run_cli("setup", "claude", *flags)
    nested = Project(project.root / "client")
    nested.write("memweave.toml", "[capture]\nenabled = false\n")
    talk = Talk("claude", project.root if goes_there_later else nested.root, "a", *flags)
    talk.start()
    talk.folder = nested.root
    talk.exchange(FACT, "So it is tortoise.")
    assert traces(tmp_path, "tortoise") == []


@pytest.mark.parametrize("then", ["answer", "another session", "setup"])
def test_prompt_that_waits_when_capture_is_turned_off_is_dropped(project, talk, tmp_path, then):
    talk.ask(FACT)
    if then == "setup":
        run_cli("setup", "claude", "--no-capture")
    else:
        project.write("memweave.toml", "[capture]\nenabled = false\n")
        talk.answer("Noted.") if then == "answer" else Talk("claude", project.root, "talk-2").start()
    assert traces(tmp_path, "tortoise") == []
    run_cli("setup", "claude", "--capture")
    talk.answer("So it is tortoise.")
    assert project.chats() == []


def on_a_full_disk(talk, event, **fields):
    def no_room():
        resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0))

    process = start_mem("hook", talk.agent, stdin=subprocess.PIPE, preexec_fn=no_room)
    out, _ = process.communicate(talk.payload(event, **fields), 60)
    assert process.returncode == 0
    return json.loads(out)


def test_user_is_told_when_the_disk_is_full_and_the_prompt_is_kept(project, talk):
    talk.ask(FACT)
    assert "cannot record" in on_a_full_disk(talk, "answer", last_assistant_message="Noted.")["systemMessage"]
    talk.send("end")
    assert words(project) == [FACT]


@pytest.mark.parametrize("agent", ["opencode", "hermes"])
def test_a_plugin_gets_the_notice_in_the_context_that_it_passes_on(agent):
    reply = ADAPTERS[agent].reply(Event("prompt", "UserPromptSubmit", "talk", ""), "", "The disk is full.")
    assert reply["hookSpecificOutput"]["additionalContext"] == "Tell the user: The disk is full."


@pytest.mark.parametrize("fault", ["locked", "full"])
def test_briefing_has_an_edited_rule_or_says_that_it_may_be_stale(project, talk, fault):
    rule = project.note("MEMORY.md", "Push to main.")
    assert "Push to main." in talk.start()
    rule.write_text("- Never push to main.\n")
    if fault == "full":
        context = on_a_full_disk(talk, "start")["hookSpecificOutput"]["additionalContext"]
    else:
        holder = apsw.Connection(str(project.root / ".memweave/index.sqlite"))
        holder.execute("BEGIN IMMEDIATE")
        context = talk.start()
        holder.close()
    assert "may be stale" in context
    assert "Never push" in (context := talk.start()) and "may be stale" not in context
