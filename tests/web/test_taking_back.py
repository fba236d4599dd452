"""Deciding on conflicts and merges on the page, and taking decisions back on any later day."""

import subprocess

import pytest
from playwright.sync_api import expect

from tests.support import run_mem
from tests.web.steps import card, press, show, visit

pytestmark = pytest.mark.slow
HOME = "memory/home.md"


def commit(folder, *options):
    folder.git("add", "-A")
    folder.git("commit", "-m", "Notes", *options)


def merged(folder, base, ours, theirs):
    """Each is a dict of files. The merge stays open if it has conflicts."""
    own = folder.git("branch", "--show-current").strip()
    for files, switch, author in (
        (base, (), "Test"),
        (theirs, ("-c", "feature"), "Binh"),
        (ours, (own,), "An"),
    ):
        if switch:
            folder.git("switch", *switch)
        for path, text in files.items():
            folder.write(path, text)
        commit(folder, f"--author={author} <a@example.com>")
    try:
        folder.git("merge", "feature")
    except subprocess.CalledProcessError as error:
        assert "CONFLICT" in error.stdout
    return own


def test_a_memory_that_was_never_committed_comes_back_after_a_reload(folder, page):
    folder.note(HOME, "Typed.", "Marked. <!-- mem id=mar23456 -->")
    before = folder.snapshot()
    show(page, "changes", 2)
    press(page, "Forget the 2 below")
    expect(page.locator(".forgotten")).to_have_count(2)
    visit(page, "forgotten")
    press(card(page, "Marked."), "Bring back")
    expect(card(page, "Marked.")).to_contain_text("Dealt with")
    assert "~~Typed.~~" in folder.read(HOME)
    visit(page, f"file?path={HOME}&line=1")
    press(page, "Bring back")
    expect(page.locator(".struck")).to_have_count(0)
    assert folder.snapshot() == before


def test_a_replaced_memory_comes_back_alone_and_with_its_pin(folder, page):
    folder.note(
        HOME,
        "~~Huế.~~ <!-- mem id=hue23456 rev=2 by=par23456 pinned=true -->",
        "Paris. <!-- mem id=par23456 pinned=hue23456 -->",
        "~~Vinh.~~ <!-- mem id=vin23456 rev=2 by=gone2345 -->",
    )
    show(page, f"file?path={HOME}")
    for text, left in (("Huế.", 1), ("Vinh.", 0)):
        press(page.locator(".line", has_text=text), "Bring back")
        expect(page.locator(".struck")).to_have_count(left)
    assert ["pinned" in line for line in folder.read(HOME).splitlines()] == [True, False, False]


def test_any_two_memories_are_paired_decided_either_way_and_the_decision_is_taken_back(folder, page):
    address = "https://example.com/" + "long" * 60
    folder.note(
        HOME,
        "Lives in Huế. <!-- mem id=hue23456 at=2026-01-05T10:00+00:00 -->",
        f"Owns a cat, see {address} <!-- mem id=cat23456 at=2026-02-05T10:00+00:00 pinned=true -->",
    )
    page.set_viewport_size({"width": 360, "height": 700})
    show(page, f"file?path={HOME}")
    for text in ("Owns a cat", "Huế"):
        page.locator(".line", has_text=text).focus()
        page.keyboard.press("Alt+c")
    expect(page.locator(".pair > div")).to_contain_text(["Huế", "Owns a cat"])
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    press(page, "Earlier replaces later")
    expect(page.get_by_text("no longer recalled")).to_be_visible()
    assert "~~Owns a cat" in folder.read(HOME) and folder.read(HOME).count("pinned") == 2
    commit(folder)

    visit(page, "decided")
    press(card(page, "Owns a cat"), "Take back")
    expect(page.locator(".done")).to_have_count(1)
    hue, cat = folder.read(HOME).splitlines()
    assert "~~" not in hue + cat and "pinned" in cat and "pinned" not in hue and "by=" not in cat


def test_a_pair_goes_by_last_change_and_an_expiring_replacement_is_announced(folder, page):
    folder.note(
        HOME,
        "The van is parked on level two. <!-- mem id=old23456 at=2026-01-05T10:00+00:00 rev=2 -->",
        "The van is parked on level five. <!-- mem id=new23456 at=2026-02-05 expires=2099-01-01 -->",
        "The van is parked on level nine.",
    )
    visit(page, "conflicts")
    expect(page.locator(".heading")).to_contain_text("to decide, the likeliest first")
    expect(card(page, "level five").filter(has_text="level nine").locator(".pair > div")).to_contain_text(
        ["five", "nine"]
    )
    pair = card(page, "level five").filter(has_text="level two")
    expect(pair.locator(".pair > div")).to_contain_text(["level five", "level two"])
    asked = []
    page.once("dialog", lambda dialog: (asked.append(dialog.message), dialog.dismiss()))
    press(pair, "Earlier replaces later")
    assert "expires on 2099-01-01" in asked[0] and "~~" not in folder.read(HOME)


def test_a_pair_is_decided_in_the_search_results(folder, page):
    folder.note("memory/2026-06-20.md", "The kiln fires at 1,100 degrees since the repair.")
    page.fill("#query", "how hot does the kiln fire at 900?")
    press(page.locator(".later", has_text="1,100"), "Later replaces earlier")
    expect(page.locator(".hit", has_text="at 900")).to_have_count(0)
    assert "~~The kiln fires at 900 degrees.~~" in folder.read("memory/kiln.md")


@pytest.mark.parametrize(
    ("path", "versions"),
    [
        (
            HOME,
            [
                "- Standup is at nine.\n",
                "- Standup is at ten, on Zoom.\n",
                "- We meet at ten, on Zoom or Teams.\n",
            ],
        ),
        (HOME, [f"| cone | heat |\n| - | - |\n| 6 | {heat} |\n" for heat in (1200, 1220, 1240)]),
        ("memory/preferences/_shared.md", [f"- [tone] {tone}\n" for tone in ("dry", "warm", "curt")]),
        (
            HOME,
            [
                f"- {text} <!-- mem id=cone2345{rev} -->\n"
                for text, rev in (("Six.", ""), ("Ten.", " rev=2"), ("~~Ten.~~", " rev=3"))
            ],
        ),
    ],
)
def test_each_version_in_a_history_can_be_taken(folder, page, path, versions):
    for text in versions:
        folder.write(path, text)
        commit(folder)
    show(page, f"file?path={path}&line=1")
    if "preferences" in path:
        show(page, "preferences")
    page.get_by_role("link", name="History").click()
    expect(page.locator(".change")).to_have_count(3)
    for place in (-1, -2):
        press(page.locator(".change").nth(place), "Take this version")
        expect(page.locator("body")).to_have_attribute("data-sending", "false")
        assert folder.read(path) == versions[-place - 1]


@pytest.mark.parametrize("rule", ["memweave", "union"])
def test_typed_lines_and_preferences_that_both_sides_changed_are_conflicts(folder, page, rule):
    def files(hour, tone):
        return {HOME: f"- Standup is at {hour}.\n", "memory/preferences/_shared.md": f"- [tone] {tone}\n"}

    folder.git("init")
    rules = {"memory/.gitattributes": f"*.md merge={rule}\n"}
    if rule == "memweave":
        run_mem("-w", folder.root, "init")
    own = merged(folder, files("nine", "dry") | rules, files("ten", "warm"), files("noon", "curt"))
    faults = run_mem("-w", folder.root, "check", status=1)[0]
    assert "both sides of a merge changed this line" in faults and "tone has another value" in faults
    show(page, "conflicts", 2)
    expect(card(page, "Standup is at ten").first.locator(".pair > div")).to_contain_text(
        [f"on {own}, by An", "on feature, by Binh"]
    )
    for text in ("at noon", "warm"):
        press(page.locator(".change .pair > div", has_text=text), "Take this version")
    expect(page.locator(".change.done")).to_have_count(2)
    assert folder.read(
        "memory/preferences/_shared.md"
    ) == "- [tone] warm\n" and "~~Standup is at ten" in folder.read(HOME)
    assert run_mem("-w", folder.root, "check")[0] == "No faults.\n"


def test_a_merge_offers_only_true_conflicts_and_shows_what_remains(folder, page):
    def file(changed, ending):
        lines = (
            f"- {changed.get(n, f'Line {n}.')} <!-- mem id=line00{n:02}{' rev=2' * (n in changed)} -->"
            for n in range(20)
        )
        return {HOME: "".join(line + ending for line in (*lines, "- Typed."))}

    ours, theirs = (
        {3: "Ours.", 8: "Only ours.", 12: "Alike."},
        {3: "Theirs.", 12: "Alike.", 15: "Only theirs."},
    )
    merged(folder, file({}, "\n"), file(ours, "\n"), file(theirs, "\r\n"))
    show(page, "conflicts", 2)
    expect(page.locator(".change .pair > div")).to_contain_text(["by An", "on feature, by Binh"])
    press(page.locator(".change .pair > div", has_text="Theirs."), "Take this version")
    expect(page.locator(".remains")).to_contain_text("git's markers are still around 1 passage")
    press(page, "Clean up the file")
    expect(page.locator(".change.done")).to_have_count(2)
    said = [line.partition(" <!--")[0][2:] for line in folder.read(HOME).splitlines()]
    assert sorted(said) == sorted([*((ours | theirs).get(n, f"Line {n}.") for n in range(20)), "Typed."])
