"""What a person does on the page."""

from contextlib import contextmanager

from playwright.sync_api import expect


def press(scope, name):
    """A test is quick enough to pass for a double press, so it waits and presses a key in between."""
    page = getattr(scope, "page", scope)
    expect(page.locator("body")).not_to_have_attribute("data-sending", "true")
    page.keyboard.press("Shift")
    scope.get_by_role("button", name=name).click()


def card(page, text):
    return page.locator("main article", has_text=text)


def editor(page):
    return page.get_by_label("The memory's text")


def show(page, view, cards=None):
    page.goto(f"{page.base}#/{view}")
    if cards is not None:
        expect(page.locator("main[aria-busy=false] .change")).to_have_count(cards)


def visit(page, view):
    page.goto("about:blank")
    page.goto(f"{page.base}#/{view}")
    expect(page.locator("main[aria-busy=false]")).to_be_visible()


def take_in(page):
    press(page, "Take in")


def append(folder, path, line):
    folder.write(path, f"{folder.read(path)}- {line}\n")


@contextmanager
def held_back(page, action):
    """The action's request reaches the server only when the block ends."""
    held = []
    page.route(f"**/api/{action}", lambda route: held.append(route), times=1)
    yield
    while not held:
        page.wait_for_timeout(20)
    held[0].continue_()
