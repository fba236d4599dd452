"""The page as a place to read a vault in."""

import json
import os
from pathlib import Path

import pytest
from playwright.sync_api import expect

from tests.parts import started
from tests.support import Folder, run_mem, serving
from tests.web.steps import visit

pytestmark = pytest.mark.slow

ATLAS = """\
---
aliases: [Atlas]
owner: Dana Reyes
---
# Project Atlas

3. Wedge the clay
3. Centre it ^centre

> Slow is smooth.

> [!warning] Hot surface
> Wear gloves.
>
> Really.

See [the guide][guide] and a footnote.[^1]

---

- [RFC 9110] says so
- DONE Order ==cobalt==
  supplier:: Hesketh
  id:: 65a4

## Budget plan

| item | cost |
| --- | --- |
ROWS

[guide]: https://example.com/guide
[^1]: Kept for a year.
""".replace("ROWS", "\n".join(f"| **part** number{n} | {n} |" for n in range(60)))


@pytest.fixture
def vault(folder, page):
    folder.write("memory/Projects/Project Atlas.md", ATLAS)
    links = "[[Project Atlas]] [[project atlas|the project]] [[Project Atlas#Budget plan]]"
    folder.note("memory/Index.md", f"See {links} ![[Atlas#^centre]] [[Nowhere]]")
    for user, town in (("an", "Huế"), ("binh", "Vinh")):
        folder.write(
            f"memory/entities/users/{user}/Mom.md", f"---\nuser: {user}\n---\n- lives_in [[{town}]]\n"
        )
    folder.note("memory/entities/Kim.md", "worked_at [[Initech]] (2019 to 2021)")
    for n in range(40):
        kind = ("person", "place", "guild")[n % 3]
        folder.write(
            f"memory/entities/Member {n}.md", f"---\nkind: {kind}\n---\n- reports_to [[Member {n // 4}]]\n"
        )
    return lambda view: visit(page, view)


def test_links_lead_to_their_place_and_back(page, vault):
    vault("file?path=memory/Index.md")
    for name, marked in (
        ("Project Atlas", None),
        ("the project", None),
        ("Project Atlas › Budget plan", "Budget plan"),
        ("Atlas › ^centre", "Centre it"),
    ):
        page.get_by_role("link", name=name, exact=True).click()
        expect(page.locator(".heading h1")).to_have_text("memory/Projects/Project Atlas.md")
        expect(page.locator(".marked .prose")).to_have_text([marked] if marked else [])
        page.locator(".backlinks a.item", has_text="memory/Index.md:1").click()
    page.get_by_role("link", name="Nowhere", exact=True).click()
    expect(page.get_by_text("No note is named Nowhere")).to_be_visible()


def test_a_note_looks_as_in_its_editor_and_follows_a_save(folder, page, vault):
    vault("file?path=memory/Projects/Project Atlas.md")
    expect(page.locator(".marker")).to_have_text(["3.", "4.", "•", "☑"])
    expect(page.locator(".property")).to_have_text(["aliasesAtlas", "ownerDana Reyes"])
    expect(page.locator(".quote")).to_have_text("Slow is smooth.")
    expect(page.locator(".callout")).to_have_text(["Hot surface Wear gloves.", "Really."])
    expect(page.get_by_role("link", name="the guide")).to_have_attribute("href", "https://example.com/guide")
    expect(page.locator("hr")).to_be_visible()
    text = page.locator("main").inner_text()
    assert "[RFC 9110] says so" in text and "supplier: Hesketh" in text
    assert [raw for raw in ("[!", "[^", "[guide]", "==", "65a4", "^centre Wedge", "**") if raw in text] == []
    page.locator("sup a").click()
    expect(page.locator(".marked")).to_contain_text("Kept for a year.")
    folder.write("memory/Projects/Project Atlas.md", ATLAS.replace("Slow is", "Fast is"))
    expect(page.locator(".quote")).to_have_text("Fast is smooth.")


def test_a_hit_is_rendered_and_marks_its_row(page, vault):
    vault("search?q=number47")
    hit = page.locator(".hit").first
    expect(hit.locator(".snippet")).to_have_text("part number47 · 47")
    expect(hit.locator(".why")).to_contain_text("Found because it has your words")
    hit.click()
    expect(page.locator(".marked td")).to_have_text(["part number47", "47"])
    expect(page.locator(".marked")).to_be_in_viewport()


def test_search_context_and_graph_show_one_scopes_view(folder, page, vault):
    folder.note(
        "memory/tea.md",
        "Oolong for An. <!-- mem id=a1 user=an author=codex -->",
        "Oolong for Binh. <!-- mem id=b1 user=binh -->",
    )
    vault("search?q=oolong")
    expect(page.locator(".hit", has_text="Oolong")).to_have_count(2)
    page.get_by_label("View as").select_option(label="user an")
    expect(page.locator(".hit", has_text="Oolong")).to_contain_text(["by codex"])
    expect(page.locator(".hit", has_text="Binh")).to_have_count(0)
    page.get_by_role("link", name="Context").click()
    expect(page.locator(".context")).to_contain_text("Oolong for An.")
    expect(page.locator(".context")).not_to_contain_text("Binh")

    vault("graph?entity=Mom")
    expect(page.locator(".chosen")).to_have_text(["Mom (user an)", "Mom (user binh)"])
    page.get_by_label("View as").select_option(label="user binh")
    expect(page.locator(".node")).to_have_text(["Mom (user binh)", "Vinh (user binh)"])


def test_the_graph_has_a_history_and_stays_readable(page, vault):
    vault("graph?entity=Initech")
    expect(page.locator(".notice:visible")).to_contain_text("This is its history")
    expect(page.locator(".edge.ended")).to_have_count(1)
    page.get_by_label("On", exact=True).fill("2020-05-01")
    expect(page.locator(".edge:not(.ended)")).to_have_text(["worked at"])

    def colour():
        return page.get_by_role("link", name="Member 2", exact=True).locator("circle").get_attribute("class")

    vault("graph")
    boxes = page.eval_on_selector_all(
        "svg text", "all => all.map(text => text.getBoundingClientRect().toJSON())"
    )
    assert len(boxes) > 40 and min(box["height"] for box in boxes) >= 12
    touching = [
        (one, other)
        for n, one in enumerate(boxes)
        for other in boxes[:n]
        if one["left"] < other["right"]
        and other["left"] < one["right"]
        and one["top"] < other["bottom"]
        and other["top"] < one["bottom"]
    ]
    assert touching == []
    before, width = colour(), page.locator("svg").bounding_box()["width"]
    page.get_by_role("button", name="Zoom in").click()
    assert page.locator("svg").bounding_box()["width"] > 1.2 * width
    page.get_by_role("link", name="Member 2", exact=True).locator("circle").click()
    expect(page.locator(".chosen")).to_be_in_viewport()
    assert colour() == before
    expect(page.locator(".relations .listed").nth(4)).to_contain_text("Member 2")


def test_long_lists_are_paged_and_keep_their_place(folder, page):
    for n in range(520):
        folder.note(
            f"memory/heap/{'2020-02-02-' * (n < 27)}note{n:03}.md",
            f"Quokka sighting {n}." if n < 60 else "Other.",
        )
    visit(page, "timeline")
    page.get_by_label("Up to").fill("2020-02-02")
    expect(page.locator(".pager")).to_contain_text("1 to 20 of 27")
    page.get_by_text("Next page").click()
    expect(page.locator(".timeline .sheet")).to_have_count(7)

    visit(page, "files")
    page.locator("summary", has_text="heap/").click()
    page.get_by_role("button", name="Show 320 more").click()
    last = page.get_by_role("link", name="note519.md")
    last.click()
    expect(page.locator(".heading h1")).to_have_text("memory/heap/note519.md")
    for again in (page.go_back, page.reload):
        again()
        expect(last).to_be_in_viewport()
    page.get_by_label("Filter the files").fill("NOTE51")
    expect(page.locator(".tree a")).to_have_count(10)

    visit(page, "search?q=quokka")
    for shown in (20, 40):
        expect(page.locator(".hit")).to_have_count(shown)
        page.get_by_role("button", name="Show more results").click()
    far = page.locator(".hit").nth(59)
    far.click()
    expect(page.locator("#query")).to_have_value("")
    page.fill("#query", "kiln")
    expect(page.locator(".hit").first).to_contain_text("kiln")
    page.go_back()
    page.go_back()
    expect(page.locator("#query")).to_have_value("quokka")
    expect(far).to_be_in_viewport()


@pytest.mark.parametrize(
    ("view", "label"), [("timeline?day=2026-11-24", "Up to"), ("graph?day=2026-11-24", "On")]
)
def test_a_date_can_be_typed_over(page, view, label):
    visit(page, view)
    page.get_by_label(label, exact=True).focus()
    page.keyboard.type("12152020", delay=120)
    expect(page.get_by_label(label, exact=True)).to_have_value("2020-12-15")
    assert page.url.endswith("day=2020-12-15")


def test_search_covers_other_workspaces_and_keeps_its_scope(folder, browser, tmp_path):
    Folder(tmp_path / "other").note("memory/tea.md", "Oolong grows on hills.")
    folder.note("memory/tea.md", "Oolong for An. <!-- mem id=a1 user=an -->")
    with (
        serving("-w", folder.root, "serve", env={"MEMWEAVE_ALSO": str(tmp_path / "other")}) as server,
        browser.new_page() as page,
    ):
        page.goto(server.address)
        page.fill("#query", "oolong")
        expect(page.locator(".hit", has_text="on hills")).to_contain_text(str(tmp_path / "other"))
        page.get_by_role("link", name="Context").click()
        expect(page.locator(".heading")).to_contain_text("The owner's view")
        page.get_by_label("View as").select_option(label="user an")
        expect(page.locator(".heading")).to_contain_text("What an agent in this scope")
        page.get_by_role("link", name="Results").click()
        page.locator(".hit", has_text="for An").click()
        expect(page.locator(".marked")).to_be_visible()
        page.fill("#query", "tea")
        expect(page.get_by_label("View as")).to_have_value('["an",null]')


def test_namesakes_have_their_own_backlinks_and_a_mark_stays_on_its_line(folder, page):
    for team in ("web", "app"):
        folder.note(f"memory/{team}/Plan.md", "First.", "Second.")
        folder.note(f"memory/{team}/Log.md", f"The {team} team follows [[Plan]].")
    folder.note("memory/Index.md", "See [[app/Plan]].")
    visit(page, "file?path=memory/web/Plan.md&line=2")
    expect(page.locator(".backlinks .place")).to_have_text(["memory/web/Log.md:1"])
    folder.note("memory/web/Plan.md", "Inserted.", "First.", "Second.")
    expect(page.get_by_text("Inserted.")).to_be_visible()
    expect(page.locator(".marked .prose")).to_have_text("Second.")
    page.reload()
    expect(page.locator(".marked .prose")).to_have_text("Second.")


def test_a_hit_in_a_long_block_of_code_is_in_view(folder, page):
    code = "\n".join(f"step_{n}()" if n != 230 else "calibrate(quokka)" for n in range(300))
    folder.write("memory/script.md", f"```\n{code}\n```\n")
    visit(page, "search?q=quokka")
    page.locator(".hit").first.click()
    expect(page.locator(".marked")).to_have_text("calibrate(quokka)")
    expect(page.locator(".marked")).to_be_in_viewport()


def test_callouts_levels_and_bare_addresses_look_as_in_obsidian(folder, page):
    levels = "".join(f"{'  ' * n}- Level {n}\n" for n in range(5))
    quotes = "> [!note] One\n\n> [!warning] Two\n> > [!tip] Inner\n>\n> Back out.\n"
    folder.write("memory/a.md", f"{quotes}\n{levels}\nSee https://example.com/a_b or README.md.\n")
    visit(page, "file?path=memory/a.md")
    expect(page.locator(".callout.opens")).to_have_text(["One", "Two", "Inner"])
    expect(page.locator(".callout .callout")).to_have_text(["Inner"])
    edges = [page.get_by_text(f"Level {n}").bounding_box()["x"] for n in range(5)]
    assert edges == sorted(set(edges))
    expect(page.locator(".prose a")).to_have_text(["https://example.com/a_b"])


def test_a_captured_conversation_reads_in_order_with_what_was_recalled(home, folder, page):
    run_mem("-w", folder.root, "remember", "Never fire the kiln above 900 degrees.", "--pin")
    run_mem("setup", "claude", cwd=folder.root)
    assert "hook claude" in home.read(".claude/settings.json")
    said = [
        ("Why does the glaze crack?", "It dried too **fast**."),
        ("And the handles?", "Score them first."),
    ]
    events = [{"hook_event_name": "SessionStart", "source": "startup"}]
    for prompt, answer in said:
        events.append({"hook_event_name": "UserPromptSubmit", "prompt": prompt})
        events.append({"hook_event_name": "Stop", "last_assistant_message": answer})
    for event in events:
        given = json.dumps(event | {"session_id": "s1", "cwd": str(folder.root)})
        run_mem("hook", "claude", cwd=folder.root, given=given)
    visit(page, "search?q=why does the glaze crack")
    page.get_by_role("link", name="Conversation").first.click()
    expect(page.locator(".turn .prose")).to_have_text(
        [text.replace("*", "") for pair in said for text in pair]
    )
    expect(page.locator(".turn > strong")).to_have_text(["User", "claude"] * 2)
    expect(page.locator(".heading")).to_contain_text(f"on {folder.git('branch', '--show-current').strip()}")
    expect(page.locator(".recalled").first).to_contain_text("Never fire the kiln above 900")
    page.locator("nav").get_by_text("Sessions").click()
    expect(page.locator("main a.card")).to_contain_text(["Why does the glaze crack?"])


@pytest.mark.parametrize(("width", "theme"), [(1280, "light"), (360, "dark")])
def test_no_view_has_a_serious_fault_of_accessibility(folder, page, vault, width, theme):
    with started("axe-core", lambda: Path(os.environ.get("AXE_CORE", ""), "axe.min.js").open()) as file:
        axe = file.read()
    folder.note("memory/facts.md", "Waits. <!-- mem id=p1 pending=true -->")
    page.set_viewport_size({"width": width, "height": 800})
    page.emulate_media(color_scheme=theme)
    note = "file?path=memory/Projects/Project Atlas.md&line=21"
    views = ("search", "search?q=clay", "context", "files", note, "timeline", "graph?entity=Member 1")
    for view in (
        *views,
        "changes",
        "pending",
        "preferences",
        "conflicts",
        "decided",
        "forgotten",
        "sessions",
    ):
        vault(view)
        page.evaluate(axe)
        found = page.evaluate("axe.run()")["violations"]
        serious = [(f["id"], f["nodes"][0]["html"]) for f in found if f["impact"] in ("serious", "critical")]
        assert (view, serious) == (view, [])
        assert page.evaluate("document.documentElement.scrollWidth") <= width
