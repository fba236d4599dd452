"""Reviewing on the page, while agents go on writing."""

import pytest
from playwright.sync_api import expect

from tests.web.test_page import press

pytestmark = pytest.mark.slow
KILN = "memory/kiln.md"


def card(page, text):
    return page.locator(".change", has_text=text)


def editor(page):
    return page.get_by_label("The memory's text")


def show(page, view, cards=None):
    page.goto(f"{page.base}#/{view}")
    if cards is not None:
        expect(page.locator("main[aria-busy=false] .change")).to_have_count(cards)


def test_commit_takes_what_was_kept_or_shown_and_can_be_undone(folder, page):
    folder.note("memory/new.md", "First.", "Second.", "Third.")
    show(page, "changes", 3)
    for text in ("First.", "Third."):
        press(card(page, text), "Keep")
        expect(card(page, text)).to_contain_text("✓ Kept")
    press(page, "Commit 2 kept changes")
    expect(page.locator(".change .prose")).to_have_text(["Second."])
    assert folder.git("show", "HEAD:memory/new.md") == "- First.\n- Third.\n"

    folder.note("memory/new.md", "First.", "Second.", "Third.", "Unseen.")
    press(page, "Commit 1 change")
    expect(page.locator(".change .prose")).to_have_text(["Unseen."])
    assert folder.git("show", "HEAD:memory/new.md") == "- First.\n- Second.\n- Third.\n"
    press(page, "Undo")
    expect(page.locator(".change .prose")).to_have_text(["Second.", "Unseen."])

    folder.note("memory/new.md", "First.", "Second, reworded.", "Third.", "Unseen.")
    page.get_by_label("Commit message").fill("Mine")
    press(page, "Commit 2 changes")
    expect(page.get_by_role("status")).to_contain_text("nothing was committed")
    expect(card(page, "reworded")).to_be_visible()
    expect(page.get_by_label("Commit message")).to_have_value("Mine")
    assert len(folder.git("log", "--format=%s").splitlines()) == 2


def test_list_is_live_beside_an_editor_and_commit_waits(folder, page):
    folder.note("memory/new.md", "Wrnog.", "Needless.")
    show(page, "changes", 2)
    press(card(page, "Wrnog."), "Edit")
    editor(page).fill("Right.")
    press(card(page, "Needless."), "Forget")
    expect(page.locator(".forgotten")).to_be_visible()
    expect(page.get_by_role("button", name="Commit 2 changes")).to_be_disabled()
    show(page, "files")
    expect(page.locator(".unsaved textarea")).to_have_value("Right.")
    show(page, "changes", 2)
    folder.write("memory/new.md", folder.read("memory/new.md") + "- An agent's line.\n")
    press(page, "Save")
    expect(page.get_by_role("button", name="Commit 3 changes")).to_be_enabled()
    assert folder.read("memory/new.md").startswith("- Right. <!-- mem")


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
        expect(page.locator(".change")).to_have_count(left)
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


def test_history_revives_an_earlier_wording_and_a_merge_is_settled(folder, page):
    for text in ("Cone six. <!-- mem id=cone2345", "~~Cone ten.~~ <!-- mem id=cone2345 rev=3"):
        folder.note("memory/cone.md", f"{text} -->")
        folder.git("add", "-A")
        folder.git("commit", "-m", "Cone")
    show(page, "history?id=cone2345", 2)
    press(card(page, "Cone six."), "Take this version")
    expect(page.locator(".change")).to_have_count(3)
    assert folder.read("memory/cone.md").startswith("- Cone six. <!--")

    folder.note("memory/cone.md", *(f"Cone {n}. <!-- mem id=cone2345 rev={n} -->" for n in (4, 5)))
    show(page, "conflicts", 1)
    press(page.locator(".pair > div", has_text="Cone 4."), "Take this version")
    expect(page.locator(".change")).to_have_count(0)
    assert folder.read("memory/cone.md") == "- Cone 4. <!-- mem id=cone2345 rev=6 -->\n"


def test_forgotten_replacement_brings_back_the_old_fact(folder, page):
    folder.note(
        "memory/home.md", "~~Huế.~~ <!-- mem id=hue23456 by=par23456 -->", "Paris. <!-- mem id=par23456 -->"
    )
    show(page, "changes", 2)
    press(card(page, "Paris."), "Go back to the old fact")
    expect(page.locator(".added .prose")).to_have_text("Huế.")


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
