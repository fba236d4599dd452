from pathlib import Path
from urllib.parse import urlparse
from urllib.request import url2pathname

import pytest
from playwright.sync_api import expect

from tests.support import serving
from tests.web.steps import press

pytestmark = pytest.mark.slow


def test_search_open_edit_forget_and_commit(folder, page):
    assert "token" not in page.url
    page.get_by_role("searchbox").press_sequentially("how hot is the kiln")
    hit = page.locator(".hit", has_text="900 degrees")
    expect(hit.locator("mark")).to_have_text("kiln")
    expect(hit.locator(".why")).to_contain_text("its meaning is close")
    hit.click()
    expect(page.locator(".marked")).to_contain_text("900 degrees")

    press(page.locator(".marked"), "Edit")
    page.get_by_label("The memory's text").fill("Lò nung ở 950 độ.")
    press(page, "Save")
    expect(page.locator(".marked .prose")).to_have_text("Lò nung ở 950 độ.")
    assert folder.read("memory/kiln.md").startswith("- Lò nung ở 950 độ. <!-- mem")
    press(page.locator(".line", has_text="Glaze"), "Forget")
    expect(page.locator(".struck")).to_contain_text("Glaze")
    assert "- ~~Glaze dries for a day.~~" in folder.read("memory/kiln.md")

    page.locator("nav").get_by_text("Changes").click()
    expect(page.locator(".changed")).to_contain_text("Was: The kiln fires at 900 degrees.")
    press(page.locator(".changed"), "Keep")
    expect(page.locator(".heading")).to_contain_text("1 kept")
    page.get_by_label("Commit message").fill("Kiln notes")
    press(page.locator(".forgotten"), "Keep")
    press(page, "Commit 2 kept changes")
    expect(page.get_by_text("Nothing to review")).to_be_visible()
    assert folder.git("log", "-1", "--format=%s") == "Kiln notes\n" and folder.git("status", "--short") == ""

    page.goto(f"{page.base}#/file?path=memory/kiln.md&line=1")
    page.locator(".marked").get_by_text("History").click()
    expect(page.locator(".change .kind")).to_have_text(["changed", "added"])


def test_keyboard_alone_finds_forgets_and_undoes(folder, page):
    before = folder.snapshot()
    expect(page.get_by_role("searchbox")).to_be_focused()
    page.keyboard.type("glaze dries\n")
    expect(page.locator(".hit").first).to_be_focused()
    page.keyboard.press("Enter")
    expect(page.locator(".marked")).to_be_focused()
    page.keyboard.press("Alt+x")
    expect(page.locator(".struck")).to_be_visible()
    page.keyboard.press("2")
    expect(page.locator(".forgotten")).to_be_visible()
    page.keyboard.press("j")
    page.keyboard.press("Alt+b")
    expect(page.locator(".done")).to_be_focused()
    assert folder.snapshot() == before


def test_nothing_in_a_note_runs_or_loads(folder, page):
    run, remote = "document.title='ran'", f"{page.base}loaded.png"
    path = "memory/entities/<img src=x onerror=alert(1)>.md"
    folder.note(
        path,
        f"Trap <script>{run}</script> <img src={remote} onerror={run}> **bold**",
        f"Trap [link](javascript:{run}) ![picture]({remote}) <javascript:{run}> [b](data:text/html,x)",
        "likes [[<svg onload=alert(1)>]]",
    )
    loaded = []
    page.on("request", lambda request: loaded.append(request.url))
    for view in ("search?q=trap", "changes", "graph", "files", f"file?path={path}"):
        page.goto(f"{page.base}#/{view}")
        expect(page).to_have_title(f"{path if '<' in view else view.partition('?')[0].title()} · memweave")
        expect(page.locator("main[aria-busy=false]")).to_contain_text("onerror")
        assert (
            page.locator(
                "main :is(script, img, [onload], [href]:not([href^='#/'], a[href^='http:']))"
            ).count()
            == 0
        )
    expect(page.locator(".prose strong")).to_have_text("bold")
    assert remote not in loaded


def test_approvals_preferences_timeline_and_graph(folder, page):
    folder.note(
        "memory/facts.md",
        *(f"{text} <!-- mem id={text[:3]}45678 pending=true -->" for text in ("yes.", "not.")),
    )
    folder.note("memory/entities/An.md", "works_at [[Acme]]", "lived_in [[Huế]] (2019 to 2020)")
    page.goto(f"{page.base}#/pending")
    page.locator("[data-id=yes45678]").get_by_role("button", name="Approve").dblclick(delay=150)
    for left, name in ((1, "Reject"), (0, "Undo"), (1, "Reject")):
        expect(page.locator(".change:not(.done)")).to_have_count(left)
        press(page, name)
    expect(page.locator(".done")).to_have_count(2)
    assert folder.read("memory/facts.md") == (
        "- yes. <!-- mem id=yes45678 rev=2 -->\n- ~~not.~~ <!-- mem id=not45678 rev=2 -->\n"
    )

    page.goto(f"{page.base}#/preferences")
    for label, value in {"User": "an", "Key": "decimals", "Value": "2"}.items():
        page.locator("main").get_by_label(label).fill(value)
    press(page, "Add")
    expect(page.get_by_label("decimals")).to_have_value("2")
    assert "- [decimals] 2" in folder.read("memory/preferences/an.md")

    page.goto(f"{page.base}#/timeline")
    expect(page.locator(".timeline section").first).to_contain_text("2026-11-24-planning.md")
    page.goto(f"{page.base}#/graph")
    expect(page.locator(".edge")).to_have_text(["works at"])
    page.get_by_text("Show ended").click()
    expect(page.locator(".edge.ended")).to_have_text(["lived in"])


def test_narrow_screen_and_dark_theme(page):
    page.set_viewport_size({"width": 360, "height": 700})
    press(page, "Light or dark")
    expect(page.locator("body")).to_have_css("background-color", "rgb(18, 22, 21)")
    for view in ("search?q=payments", "timeline", "preferences", "file?path=memory/kiln.md&line=1"):
        page.goto(f"{page.base}#/{view}")
        expect(page.locator("main[aria-busy=false] h1").first).to_be_visible()
        assert page.evaluate("document.documentElement.scrollWidth") <= 360


def test_reload_second_tab_and_deep_link_need_no_new_link(page):
    deep = f"{page.base}#/file?path=memory/kiln.md&line=1"
    page.goto(deep)
    page.reload()
    expect(page.locator(".marked")).to_contain_text("900 degrees")
    tab = page.context.new_page()
    tab.goto(page.server.address)  # a used link does not lock its own browser out
    tab.goto(deep)
    expect(tab.locator(".marked")).to_contain_text("900 degrees")
    assert page.context.cookies() == []


def test_another_browser_is_locked_out_until_it_gets_the_next_link(browser, page):
    with browser.new_context() as context:
        other = context.new_page()
        for address in (page.server.address, f"{page.base}#/file?path=memory/kiln.md"):
            other.goto(address)
            expect(other.locator("main")).to_contain_text("Open the newest link that mem serve printed")
            assert "900" not in other.content()
        printed = next(line for line in page.server.stdout if "another browser" in line)
        context.new_page().goto(printed.split()[-1])
        expect(other.locator("main")).to_contain_text("900 degrees")


def test_open_lets_the_browser_in_with_no_token_in_its_command_line(browser, folder, tmp_path):
    folder.note("memory/kiln.md", "The kiln is hot.")
    stand_in = {"BROWSER": "echo %s", "TMPDIR": str(tmp_path)}
    with (
        serving("-w", folder.root, "serve", "--open", "--embedding-model", "none", env=stand_in) as server,
        browser.new_context() as context,
    ):
        given = next(line.strip() for line in server.stdout if line.startswith("file:"))
        assert server.address.partition("=")[2] not in given
        assert Path(url2pathname(urlparse(given).path)).parent.stat().st_mode & 0o077 == 0
        page = context.new_page()
        page.goto(given, wait_until="commit")
        expect(page.locator("#totals")).to_contain_text("1 file")


def test_later_note_is_shown_and_its_conflict_is_decided_once(page, folder):
    folder.note("memory/2026-06-20.md", "The kiln fires at 1,100 degrees since the repair.")
    page.fill("#query", "how hot does the kiln fire at 900?")
    expect(page.locator(".later").first).to_contain_text("Perhaps later, 2026-06-20")
    page.get_by_role("link", name="Conflicts").click()
    card = page.locator("article", has_text="900 degrees").filter(has_text="1,100 degrees")
    folder.note("memory/2026-06-20.md", "The kiln fires at 1,100 degrees since the repair.", "Another line.")
    card.get_by_role("button", name="Later replaces earlier").dblclick()
    expect(card).to_contain_text("Dealt with")
    assert "~~The kiln fires at 900 degrees.~~" in folder.read("memory/kiln.md")
    assert sum(data.count(b"~~") for data in folder.snapshot().values()) == 2
    press(page.locator("article:not(.done)").first, "Both hold")
    expect(page.locator("#toast")).to_contain_text("Both are kept.")
    assert "both hold" in folder.read("memory/resolved/shared.md")
