"""What the hooks show at prompts and tool calls, and when they remind the agent to store something."""

import datetime as dt
import time

import pytest

from memweave.agents.hook import read_faults
from tests.agents.conftest import Talk
from tests.support import Folder, run_cli, run_mem

LINT = "Exit code 1\nsrc/{}.py:{}:1: F401 [*] `{}` imported but unused\nFound 1 error.\n"
LESSON = "ruff's F401 fires on the imports in __init__.py. List them in __all__ instead of deleting them."
PASTE = (
    "FAILED tests/test_cart.py::test_total_with_voucher - AssertionError: assert Decimal('9.99') == 10\n"
    "  voucher rounding happens in apply_voucher before the tax\n"
)
CAUSE = "The voucher was rounded before the tax was added. apply_voucher now keeps four decimals."
FOOTER = (
    "If you need specific details from before leaving plan mode, such as exact snippets, error messages or "
    "generated content, read the full transcript at the usual location."
)


@pytest.fixture
def session(project):
    """Opens a new session, with the real model."""
    run_cli("setup", "claude")
    names = iter(range(100))
    yield lambda: Talk("claude", project.root, f"talk-{next(names)}")
    assert read_faults() == []


def plan(title, *steps):
    return "\n".join(
        ["Implement the following plan:", "", f"# {title}", *(f"- {s}" for s in steps), "", FOOTER]
    )


def test_a_prompt_gets_the_memory_that_bears_on_it_in_any_language(session):
    bearing = {
        "bump the Stripe API version": "The Stripe API version is pinned in billing/client.py.",
        "thêm cột mới vào bảng đơn hàng": "Bảng đơn hàng rất lớn, nên thêm cột phải chạy vào ban đêm.",
        "把缓存的过期时间改长一点": "缓存的过期时间不能超过五分钟，否则价格会出错。",
    }
    run_cli("remember", "--batch", "-", input="\n".join(bearing.values()))
    for prompt in [*bearing, "reverse this linked list", "thanks, looks good"]:
        context = session().ask(prompt)
        assert (
            [fact for fact in bearing.values() if fact in context] == [bearing[prompt]]
            if prompt in bearing
            else not context
        )


def test_what_a_session_has_stored_itself_is_not_recalled_to_it(project, session):
    talk, question = session(), "What is the staging database called?"
    talk.exchange("Go on.")
    run_cli(
        "remember",
        "--batch",
        "-",
        input='{"text": "The staging database is called tortoise.", "via": "agent"}',
    )
    assert talk.ask(question) == "" and "tortoise" in session().ask(question)


def test_orders_bring_back_no_old_orders_and_no_old_status(session):
    orders = ["commit this", "push it", "fix issue 1", "can you commit and push?", "fix the failing test"]
    earlier = session()
    for order in orders:
        earlier.exchange(order, f"The commit was successful. I did as you asked, which was to {order}")
    assert [session().ask(order) for order in orders] == [""] * len(orders)


def test_plans_are_kept_whole_and_their_template_makes_them_no_more_alike(project, session):
    steps = [f"Step {n} moves the invoice numbering of region {n} into the ledger." for n in range(120)]
    code = f"```sql\n{'select 1;' * 80}\n```"
    session().exchange(
        long := plan("Invoice numbers", *steps, f"Query:\n{code}"), "Invoices are numbered by the ledger."
    )
    assert project.chats()[0] == f"User: {long}"
    dark = plan("Dark mode", "Add a theme toggle.", "Store it in a cookie.", "Invert the logo.")
    session().exchange(dark, "The theme toggle is in the header, and a cookie keeps the choice.")
    assert session().ask(plan("Retry webhooks", "Queue failures.", "Back off.", "Alert after a day.")) == ""
    assert "a cookie keeps the choice" in session().ask(dark.replace("Invert", "Recolour"))


def test_the_same_failure_gets_the_earlier_answer_as_a_past_event(session):
    session().exchange(f"This fails, fix it and push:\n{PASTE}", f"{CAUSE} All tests pass. Shall I push?")
    context = session().ask(f"Seeing this again on CI\n{PASTE}")
    assert f"- Said on {dt.date.today()} by the Assistant: {CAUSE} (via chat " in context
    assert "FAILED" not in context and "push" not in context and "tests pass" not in context


def test_a_later_session_that_changed_the_decision_is_told_too(session):
    first = session()
    first.exchange(
        "The client retries calls that failed with 401, and locks accounts.",
        "Which statuses should be retried?",
    )
    first.exchange(
        "Only 5xx and 429.",
        "Settled: should_retry allows 5xx and 429, and the backoff is capped at 60 seconds.",
    )
    session().exchange(
        "The gateway drops idle links.",
        "Amended: should_retry allows 5xx and 429, and the backoff is capped at 30 seconds.",
    )
    context = session().ask("Accounts get locked, because the client retries calls that failed with 401.")
    assert context.index("60 seconds") < context.index("30 seconds")


@pytest.mark.parametrize("frame", ["Here is what it printed:\n{}", "Odd.\n```\n{}\n```", "User: hello\n{}"])
def test_a_pasted_text_is_never_shown_as_a_statement_nor_without_its_speaker(session, frame):
    filler = "".join(f"worker {n} is idle and has no job\n" for n in range(55 if "`" not in frame else 0))
    session().exchange(frame.format(f"{filler}The billing database is called walrus."), "Noted.")
    question = "What is the billing database called?"
    assert "walrus" not in session().start() + session().ask(question)
    [hit] = [hit for hit in run_cli("search", question, "--json").json() if "walrus" in hit["snippet"]]
    assert hit["snippet"].startswith("- [episodic] User: " if "`" in frame else "User: …")


@pytest.mark.usefixtures("each_backend")
def test_an_error_of_two_sessions_gets_a_reminder_and_later_its_lesson(session):
    def lint(talk, *place):
        talk.ask("Tidy the package.")
        context = talk.use("Bash", LINT.format(*place), command="ruff check .")
        talk.answer("Tidied.")
        return context

    assert lint(session(), "cart", 3, "os") == ""
    reminder = lint(second := session(), "tax", 18, "re")
    assert "src/tax.py:18:1: F401 [*] `re` imported but unused" in reminder
    assert "in 2 sessions" in reminder and "memory_remember" in reminder and "\n" not in reminder
    assert lint(second, "tax", 19, "io") == ""
    run_cli("remember", LESSON, "--type", "lesson")
    context = lint(third := session(), "user", 1, "sys")
    assert LESSON in context and "memory_remember" not in context
    assert lint(third, "user", 2, "abc") == ""
    assert third.use("Bash", "Exit code 128\nfatal: bad object refs/heads/x", command="git log") == ""


def test_a_lesson_that_gives_only_the_errors_code_covers_it(session):
    run_cli("remember", "npm install stops with ERESOLVE since react 19; pass --legacy-peer-deps.")
    error = "Exit code 1\n\x1b[31mnpm ERR!\x1b[0m ERESOLVE unable to resolve dependency tree\r\n"
    assert "legacy-peer-deps" in session().use("Bash", error, command="npm ci")


@pytest.mark.slow
def test_a_tool_hook_with_nothing_to_say_loads_no_model(project, session, tmp_path):
    run_cli("remember", LESSON)
    read = session().payload("PostToolUse", tool_name="Read", tool_input={"file_path": "README.md"})
    with Folder(tmp_path).write("event", read).open() as event:
        out, imports = run_mem("hook", "claude", stdin=event, env={"PYTHONPROFILEIMPORTTIME": "1"})
    assert out == "" and "memweave.agents" in imports and "onnxruntime" not in imports


def test_a_failing_assertion_is_no_trap(session):
    for talk in (session(), session()):
        talk.ask("Go on.")
        assert talk.use("Bash", f"Exit code 1\nE   assert 1 == 2\n{PASTE}", command="pytest") == ""
        talk.answer("Mended.")


@pytest.mark.usefixtures("each_backend")
def test_memories_come_at_the_file_or_the_command_that_they_are_about(project, session):
    run_cli("remember", "Migrations must be reversible.", "--path", "db/**/*.sql")
    run_cli("remember", "`make seed` wipes the local uploads folder.", "--type", "lesson")
    talk = session()
    assert talk.use("Read", file_path=str(project.root / "db/notes.txt")) == ""
    assert talk.use("Read", file_path="/elsewhere/db/a.sql") == talk.use("Bash", command="make test") == ""
    assert "reversible" in talk.use("Read", file_path=str(project.root / "db/2026/a.sql"))
    assert talk.use("Edit", file_path=str(project.root / "db/b.sql")) == ""
    assert "uploads" in talk.use("Bash", command="cd api && make seed ENV=dev")


@pytest.mark.parametrize(
    "said", ["No, use pnpm here.", "From now on, answer in German.", "Đừng dùng npm nữa.", "以后不要用 npm。"]
)
def test_a_correction_gets_one_reminder(session, said):
    talk = session()
    assert talk.exchange("Add the dependency.") == ""
    assert talk.ask(said).count("memory_remember") == 1
    assert talk.use("Bash", command="pnpm add zod") == ""


def test_only_a_commit_after_work_gets_a_reminder(project, session):
    talk, commit = session(), "git add -A && git commit -m 'Add it'"
    talk.ask("Go on.")
    assert talk.use("Bash", command=commit) == ""
    talk.use("Edit", file_path=str(project.root / "README.md"))
    assert (
        talk.use("Bash", command="echo git commit") == talk.use("Bash", "Exit code 1", command=commit) == ""
    )
    assert "memory_remember" in talk.use("Bash", command=commit)
    talk.ask("Once more.")
    assert talk.use("Bash", command=commit) == ""


@pytest.mark.parametrize("setting", ["prompts", "tools", "reminders"])
def test_each_kind_can_be_turned_off(project, session, setting):
    run_cli("remember", "The staging database is called tortoise.")
    run_cli("remember", LESSON)
    project.write("memweave.toml", f"{project.read('memweave.toml')}\n[recall]\n{setting} = false\n")
    talk = session()
    shown = {
        "prompts": talk.ask("What is the staging database called?"),
        "tools": talk.use("Bash", LINT.format("a", 1, "os"), command="ruff check"),
        "reminders": talk.ask("No, stop."),
    }
    assert [kind for kind, context in shown.items() if not context] == [setting]
    assert ("memory_remember" in session().start()) == (setting != "reminders")


def test_a_correction_of_three_sessions_is_proposed_as_a_rule_once(project, session):
    def proposed():
        return run_cli("list", "--status", "pending", "--json").json()

    talk = session()
    for _ in range(3):
        talk.exchange("No, use pnpm here, not npm.")
    session().exchange("Don't use npm, use pnpm.")
    assert proposed() == []
    session().exchange("Always use pnpm instead of npm.")
    [rule] = proposed()
    assert (rule["text"], rule["type"]) == ("Always use pnpm instead of npm.", "rule")
    assert "Rules:" not in session().start() and "1 proposed rule" in session().start()
    assert "pnpm" not in "".join(data.decode() for data in project.snapshot().values())
    run_cli("forget", rule["id"])
    session().exchange("Never use npm, always use pnpm.")
    assert proposed() == []


def test_an_approved_proposal_is_a_rule(session):
    for _ in range(3):
        session().exchange("Never use npm, always use pnpm.")
    [rule] = run_cli("list", "--status", "pending", "--json").json()
    run_cli("approve", rule["id"])
    assert "Rules:\n- Never use npm, always use pnpm." in session().start()


def test_a_scheduled_prompt_fills_no_briefing_and_becomes_no_rule(session):
    session().exchange("Why is the sitemap empty?", "SITE_URL was unset in preview builds.")
    for _ in range(6):
        session().exchange(
            "This is the hourly check. Do not repeat old tasks. Else reply HEARTBEAT_OK.", "HEARTBEAT_OK"
        )
    briefing = session().start()
    assert "SITE_URL" in briefing and "HEARTBEAT" not in briefing and "hourly" not in briefing
    assert run_cli("list", "--status", "pending", "--json").json() == []


@pytest.mark.usefixtures("each_backend")
def test_briefing_tells_how_the_last_sessions_on_this_branch_ended(project, session):
    for branch, answer in [
        ("tax", "Old: VAT is a table."),
        ("ui", "The header is sticky."),
        ("tax", "Swiss rates remain to be entered."),
        ("tax", "Rounding moved to the ledger."),
    ]:
        project.git("symbolic-ref", "HEAD", f"refs/heads/{branch}")
        talk = session()
        talk.exchange("Carry on and deploy it.", answer)
        talk.exchange("thanks", "Done.")
        time.sleep(1)  # turns are dated to the second
    briefing = session().start()
    assert "Rounding moved" in briefing and "header" not in briefing and "deploy" not in briefing
    assert briefing.count("Said on") == 2


def test_briefing_has_the_rules_of_tables_and_code(project, session):
    project.write(
        "MEMORY.md", "| rule | why |\n| --- | --- |\n| No force push | history |\n\n```\nmake check\n```\n"
    )
    briefing = session().start()
    assert "No force push | history" in briefing and "make check" in briefing and "---" not in briefing
    project.write("MEMORY.md", f"---\nuser: an\n---\n{project.read('MEMORY.md')}")
    assert session().start() == ""


def test_briefing_prefers_the_lessons_that_sessions_keep_needing(session):
    needed = "Payment webhooks arrive twice, so their handler must be idempotent."
    tools = "printer scanner camera speaker router modem keyboard monitor tablet kiosk fridge kettle lamp fan"
    others = [
        f"The {tool} driver {fault}."
        for tool in tools.split()
        for fault in ("leaks memory", "needs a restart")
    ]
    run_cli(
        "remember", "--type", "lesson", "--batch", "-", input="\n".join([*others[:5], needed, *others[5:]])
    )
    assert needed not in session().start()
    for n in range(6):
        talk = session()
        talk.exchange(f"The payment webhook handler ran twice for order {n}.", "OK")
        talk.exchange("Rename the logo file and update the footer.", "OK")
    run_cli("index")
    assert needed in session().start()
