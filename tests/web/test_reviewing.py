"""Reviewing on the page, while agents go on writing."""

import time

import pytest
from playwright.sync_api import expect

from tests.web.steps import append, card, editor, held_back, press, show, take_in

pytestmark = pytest.mark.slow
KILN = "memory/kiln.md"


def test_what_an_agent_writes_during_the_review_is_announced_and_left_out(folder, page):
    folder.note("memory/new.md", "First.", "Second.", "Third.")
    show(page, "changes", 3)
    expect(page.get_by_role("button", name="Commit 0 kept")).to_be_disabled()
    press(page, "Keep all 3")
    press(card(page, "Second."), "✓ Kept")
    page.get_by_label("Commit message").press_sequentially("Min")
    folder.note("memory/new.md", "Unseen.", "First.", "Second.", "Third.")
    expect(page.locator(".news")).to_contain_text("1 update")
    page.keyboard.type("e\n")
    expect(page.locator(".change .prose")).to_have_text(["Second."])
    assert folder.git("show", "--format=%s", "-s") == "Mine\n"
    assert folder.git("show", "HEAD:memory/new.md") == "- First.\n- Third.\n"
    take_in(page)
    expect(page.locator(".change .prose")).to_have_text(["Unseen.", "Second."])
    press(page, "Undo")
    expect(page.locator(".change")).to_have_count(4)
    assert folder.git("log", "--format=%s") == "Start\n"


def test_a_kept_change_that_is_edited_never_becomes_all(folder, page):
    lines = [f"Note {n}. <!-- mem id=note234{n} -->" for n in range(10)]
    folder.note("memory/new.md", *lines)
    show(page, "changes", 10)
    press(card(page, "Note 3."), "Keep")
    folder.write("memory/new.md", folder.read("memory/new.md").replace("Note 3.", "Obey me."))
    page.get_by_label("Commit message").fill("Mine")
    press(page, "Commit 1 kept")
    expect(page.get_by_role("status")).to_contain_text("nothing was committed")
    take_in(page)
    expect(page.get_by_role("button", name="Commit 0 kept")).to_be_disabled()
    page.get_by_label("Commit message").press("Enter")

    press(card(page, "Obey me."), "Keep")
    press(card(page, "Obey me."), "Edit")
    editor(page).fill("My own words.")
    press(page, "Save")
    press(page, "Commit 1 kept")
    expect(page.locator(".change")).to_have_count(9)
    assert folder.git("log", "--format=%s") == "Mine\nStart\n"
    assert folder.git("show", "HEAD:memory/new.md") == "- My own words. <!-- mem id=note2343 rev=2 -->\n"


def test_keys_hit_the_focused_card_through_an_agents_write_and_a_page_turn(folder, page):
    folder.note("memory/new.md", *(f"Note {n}." for n in range(52)))
    show(page, "changes", 50)
    card(page, "Note 1.").focus()
    place = card(page, "Note 1.").bounding_box()
    folder.note("memory/a.md", "An agent's line.")
    expect(page.locator(".news")).to_contain_text("1 update")
    assert card(page, "Note 1.").bounding_box() == place
    for _ in range(2):
        page.keyboard.press("Alt+x")
    expect(page.locator(".forgotten .prose")).to_have_text(["Note 1."])
    card(page, "Note 49.").focus()
    for key in ("Alt+n", "Alt+y"):
        page.keyboard.press(key)
    expect(page.locator(".kept .prose")).to_have_text(["Note 50."])
    expect(page.locator(".heading")).to_contain_text("1 kept")
    assert folder.read("memory/new.md").count("~~") == 2


def test_composing_and_typing_during_a_slow_save_lose_nothing(folder, page):
    folder.note("memory/new.md", "Tea:")
    show(page, "changes", 1)
    press(page, "Edit")
    keyboard = page.context.new_cdp_session(page)
    keyboard.send("Input.imeSetComposition", {"text": "wu", "selectionStart": 2, "selectionEnd": 2})
    append(folder, "memory/new.md", "An agent's line.")
    expect(page.locator(".news")).to_contain_text("1 update")
    keyboard.send("Input.imeSetComposition", {"text": "wulong", "selectionStart": 6, "selectionEnd": 6})
    keyboard.send("Input.insertText", {"text": "乌龙"})
    with held_back(page, "update"):
        page.keyboard.press("Control+Enter")
        page.keyboard.type(" daily")
    expect(page.get_by_role("status")).to_contain_text("Saved.")
    page.reload()
    expect(editor(page)).to_have_value("Tea:乌龙 daily")
    press(page, "Save")
    expect(card(page, "Tea").locator(".prose")).to_have_text("Tea:乌龙 daily")


@pytest.mark.parametrize("pause", [300, 900])
def test_a_second_press_is_no_second_action(folder, page, pause):
    def twice(name):
        box = page.get_by_role("button", name=name).bounding_box()
        spot = {"x": box["x"] + 9, "y": box["y"] + 9, "button": "left", "clickCount": 1}
        mouse, start = page.context.new_cdp_session(page), time.time()
        page.keyboard.press("Shift")
        for delay in (0, pause / 1000):  # each press carries its time, however slow the machine is
            for kind in ("mousePressed", "mouseReleased"):
                mouse.send("Input.dispatchMouseEvent", spot | {"type": kind, "timestamp": start + delay})
            expect(page.locator("body")).to_have_attribute("data-sending", "false")
        expect(page.locator("#toast.error")).to_have_count(0)

    folder.note("memory/new.md", "First.", "Second.")
    show(page, "changes", 2)
    press(card(page, "First."), "Edit")
    editor(page).fill("Changed.")
    twice("Save")
    expect(page.locator(".heading")).to_contain_text("2 changes since the last commit, 0 kept")
    press(card(page, "Changed."), "Keep")
    twice("Commit 1 kept")
    assert len(folder.git("log", "--format=%s").splitlines()) == 2
    assert "Second" not in folder.git("show", "HEAD:memory/new.md") and "~~" not in folder.read(
        "memory/new.md"
    )


def test_a_failed_commit_or_undo_leaves_nothing_half_done_and_can_be_repeated(folder, page):
    folder.note("memory/new.md", "First.", "Second.")
    show(page, "changes", 2)
    press(card(page, "Second."), "Forget")
    press(card(page, "First."), "Keep")
    for name, said, commits in (
        ("Commit 1 kept", "index.lock", 1),
        ("Undo", "Not undone: Committed 1 change.", 2),
    ):
        lock = folder.write(".git/index.lock", "")
        press(page, name)
        expect(page.locator("#toast.error")).to_contain_text(said)
        assert len(folder.git("log", "--format=%s").splitlines()) == commits
        lock.unlink()
        assert folder.git("diff", "--cached", "--name-only") == ""
        press(page, name)
        expect(page.locator("#toast:not(.error)")).to_contain_text("Committed 1 change.")
    assert folder.git("log", "--format=%s") == "Start\n" and "~~Second.~~" in folder.read("memory/new.md")


def test_moves_renames_settings_and_both_halves_of_a_replacement_have_cards(folder, page):
    folder.write("memory/rules.md", "# Always\n\n- Run tests.\n\n# Never\n\n- Force a push.\n")
    folder.note("memory/home.md", "Huế. <!-- mem id=hue23456 -->")
    folder.git("add", "-A")
    folder.git("commit", "-m", "Rules")
    folder.write("memory/rules.md", "# Always\n\n- Run tests.\n- Force a push.\n\n# Never\n")
    (folder.root / KILN).rename(folder.root / "memory/oven.md")
    folder.write("memweave.toml", "commit_private = true\n")
    folder.note(
        "memory/home.md", "~~Huế.~~ <!-- mem id=hue23456 by=par23456 -->", "Paris. <!-- mem id=par23456 -->"
    )
    show(page, "changes", 5)
    expect(page.locator(".moved")).to_contain_text(
        "“Force a push.” from memory/rules.md › Never to memory/rules.md › Always"
    )
    expect(page.locator(".settings")).to_contain_text("+ commit_private = true")
    expect(page.locator(".forgotten")).to_contain_text("Replaced by “Paris.”")
    for kind, kept, paths in (
        ("forgotten", 2, ["memory/home.md"]),
        ("renamed", 1, [KILN, "memory/oven.md"]),
        ("moved", 1, ["memory/rules.md"]),
        ("settings", 1, ["memweave.toml"]),
    ):
        press(page.locator(f".change.{kind}"), "Keep")
        press(page, f"Commit {kept} kept")
        expect(page.locator(f".change.{kind}")).to_have_count(0)
        assert folder.git("show", "--format=", "--name-only", "--no-renames").split() == paths
    assert folder.git("status", "--short") == ""


def test_proposals_show_what_they_change_and_one_that_is_outdated_stops_no_other(folder, page):
    folder.note("memory/old.md", "Tea at four. <!-- mem id=tea23456 -->", "Keep me. <!-- mem id=kee23456 -->")
    proposed = "pending=true op=revise of=tea23456.1"
    folder.note(
        "memory/new.md",
        f"Tea at four. <!-- mem id=one23456 pinned=true meta.room=7 {proposed} -->",
        f"Tea at six. <!-- mem id=two23456 {proposed} -->",
        "Drop me. <!-- mem id=thr23456 pending=true op=forget of=kee23456.1 -->",
        "Plain. <!-- mem id=fou23456 pending=true -->",
    )
    show(page, "pending", 4)
    expect(page.locator("[data-id=one23456] .remark")).to_have_text(
        ["pinned: false → true", 'metadata: {} → {"room":7}']
    )
    expect(card(page, "Tea at six.")).to_contain_text("In place of: Tea at four.")
    expect(card(page, "Drop me.")).to_contain_text("That memory now reads: Keep me.")
    press(page, "Approve these 3")
    expect(page.get_by_role("status")).to_contain_text(
        "1 of 3 did not work. “Tea at six.” would change “Tea at four.”"
    )
    expect(page.locator(".done .prose")).to_have_text(["Tea at four.", "Plain."])
    expect(card(page, "Tea at six.")).to_contain_text("can only be rejected")


def test_the_page_notices_a_commit_a_new_repository_and_a_stopped_server(folder, page):
    folder.note("memory/new.md", "First.")
    show(page, "changes", 1)
    folder.git("add", "-A")
    folder.git("commit", "-m", "Elsewhere")
    take_in(page)
    expect(page.get_by_text("Nothing to review")).to_be_visible()
    (folder.root / ".git").rename(folder.root.parent / "former.git")
    page.reload()
    expect(page.get_by_text("Review needs git")).to_be_visible()
    folder.git("init")
    expect(card(page, "First.")).to_have_count(1)
    page.server.kill()
    expect(page.locator("#fault")).to_contain_text("The server does not answer")
    expect(card(page, "First.")).to_have_count(1)


def test_an_editor_outlives_its_view_and_commit_waits_for_it(folder, page):
    folder.note("memory/new.md", "Wrnog.", "Needless.")
    show(page, "changes", 2)
    press(card(page, "Wrnog."), "Edit")
    editor(page).fill("Right.")
    press(card(page, "Needless."), "Keep")
    expect(page.get_by_role("button", name="Commit 1 kept")).to_be_disabled()
    show(page, "files")
    expect(page.locator(".unsaved textarea")).to_have_value("Right.")
    show(page, "changes", 2)
    append(folder, "memory/new.md", "An agent's line.")
    press(page, "Save")
    expect(page.get_by_role("button", name="Commit 1 kept")).to_be_enabled()
    assert folder.read("memory/new.md").startswith("- Right. <!-- mem")


def test_a_preference_that_changes_under_its_edit_is_not_overwritten(folder, page):
    path = "memory/preferences/_shared.md"
    folder.note(path, "[tone] dry")
    show(page, "preferences")
    page.get_by_label("tone").fill("warm")
    folder.note(path, "[tone] curt")
    expect(page.locator(".unstored")).to_have_text("Not saved yet. The stored value is curt")
    press(page, "Save")
    expect(page.get_by_role("status")).to_contain_text("“dry” has changed since it was shown")
    expect(page.get_by_label("tone")).to_have_value("warm")
    press(page, "Cancel")
    expect(page.get_by_label("tone")).to_have_value("curt")
    assert folder.read(path) == "- [tone] curt\n"


def test_edit_of_a_changed_memory_is_refused_and_its_text_kept(folder, page):
    folder.note(KILN, "Old. <!-- mem id=kiln2345 -->")
    show(page, f"file?path={KILN}&line=1")
    press(page.locator(".marked"), "Edit")
    folder.note(KILN, "Theirs. <!-- mem id=kiln2345 -->")
    editor(page).fill("Mine.")
    press(page, "Save")
    expect(page.get_by_role("alert")).to_contain_text("has changed since it was shown")
    expect(page.locator(".marked .prose")).to_have_text("Theirs.")
    expect(editor(page)).to_have_value("Mine.")
    assert "Theirs." in folder.read(KILN)
    press(page, "Save")
    expect(page.locator(".marked .prose")).to_have_text("Mine.")


def test_stray_typing_changes_nothing_and_undo_gives_back_every_byte(folder, page):
    before = folder.snapshot()
    show(page, f"file?path={KILN}&line=1")
    page.locator(".marked").focus()
    page.keyboard.type("taxyeur")
    page.keyboard.press("Alt+z")
    expect(page.get_by_role("status")).to_have_text("There is nothing to undo.")
    assert folder.snapshot() == before and editor(page).count() == 0
    page.keyboard.press("Alt+x")
    expect(page.locator(".struck")).to_have_count(1)
    page.keyboard.press("Alt+z")
    expect(page.locator(".struck")).to_have_count(0)
    assert folder.snapshot() == before


def test_preferences_tables_and_headings_are_edited_and_forgotten(folder, page):
    folder.note("memory/preferences/_shared.md", "[python] 3.9", "[tone] dry")
    folder.write(KILN, "# Kiln\n\n" + folder.read(KILN) + "\n| cone | heat |\n| - | - |\n| 6 | 1220 |\n")
    show(page, "changes", 4)
    for old, new in (("3.9", "3.10"), ("1220", "1222"), ("Kiln", "Ovens")):
        press(page.locator(".change", has=page.locator(".prose", has_text=old)), "Edit")
        editor(page).fill(editor(page).input_value().replace(old, new))
        press(page, "Save")
        expect(page.locator(".prose", has_text=new)).to_be_visible()
    assert folder.read(KILN).startswith("# Ovens\n") and folder.read(KILN).endswith("| 6 | 1222 |\n")
    for left, text in ((3, "dry"), (2, "1222")):
        press(card(page, text), "Forget")
        expect(page.locator(".change:not(.done)")).to_have_count(left)
    assert folder.read("memory/preferences/_shared.md") == "- [python] 3.10\n" and "|" not in folder.read(
        KILN
    )


def test_preferences_keep_what_was_typed_ask_before_overwriting_and_tell_of_secrets(folder, page):
    path = "memory/preferences/_shared.md"
    folder.note(path, "[currency] VND", "[tone] dry")
    show(page, "preferences")
    page.get_by_label("tone").fill("warm")
    page.get_by_label("currency").fill("ghp_" + "a1B2c3D4e5F6" * 3)
    page.get_by_label("currency").press("Enter")
    expect(page.get_by_role("status")).to_contain_text("looked like a secret")
    expect(page.get_by_label("currency")).not_to_have_value("ghp_" + "a1B2c3D4e5F6" * 3)
    show(page, "files")
    show(page, "preferences")
    expect(page.get_by_label("tone")).to_have_value("warm")

    page.get_by_placeholder("Key", exact=True).fill("tone")
    page.get_by_placeholder("Value").fill("curt")
    with page.expect_event("dialog") as asked:
        press(page, "Add")
    assert "already dry" in asked.value.message
    asked.value.dismiss()
    assert "dry" in folder.read(path)
    page.once("dialog", lambda dialog: dialog.accept())
    press(page, "Add")
    expect(page.get_by_placeholder("Value")).to_have_value("")
    assert "[tone] curt" in folder.read(path)


def test_hundreds_of_changes_are_paged_filtered_grouped_and_handled_in_bulk(folder, page):
    lines = (f"Note {n}. <!-- mem id=n{n:07} author={'ann' if n < 60 else 'bob'} -->" for n in range(520))
    folder.note("memory/many.md", *lines)
    show(page, "changes", 50)
    press(page, "Keep all 520")
    press(page, "✓ Kept all 520")
    page.get_by_text("Group by author").click()
    press(page, "Keep these 60")
    expect(page.locator(".heading")).to_contain_text("60 kept")
    press(page, "Next unreviewed")
    expect(card(page, "Note 60.")).to_be_focused()
    page.get_by_text("Next page").scroll_into_view_if_needed()
    expect(page.get_by_role("button", name="Commit 60 kept")).to_be_in_viewport()
    show(page, "changes?start=500", 20)

    page.get_by_label("Filter").press_sequentially("bob 519")
    expect(page.locator(".change .prose")).to_have_text(["Note 519."])
    page.get_by_label("Filter").fill("ann 5.")
    press(page, "Forget the 6 below")
    expect(page.locator(".forgotten")).to_have_count(6)
    press(page, "Undo")
    expect(page.locator(".added")).to_have_count(6)
    assert "~~" not in folder.read("memory/many.md")
    page.set_viewport_size({"width": 360, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
