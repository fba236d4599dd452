"""A seeded review in a browser, compared with a model at every step.

A person keeps, edits, forgets, takes back and commits, with double presses, failed requests, reloads and
restarts, while an agent writes whenever it likes, also while a request is on its way.
"""

import random
import re
from contextlib import ExitStack

import pytest
from playwright.sync_api import expect

from memweave import EmbeddingConfig, MemoryConfig, SyncMemWeave
from tests.support import serving
from tests.web.steps import held_back, press, visit

pytestmark = pytest.mark.slow
STEPS = 500
LINE = re.compile(r"^- (~~)?(.*?)(?:~~)? <!-- mem id=(\w+)(?:.* rev=(\d+))?", re.MULTILINE)
REFRESH = "import('/places.js').then((places) => places.refresh())"  # as on a return from another tab
CARDS = """[...document.querySelectorAll(".change:not(.done)")].map((card) => [
    card.dataset.id.split(" ")[1], card.querySelector(".prose").textContent.trim(),
    card.matches(".forgotten"), card.matches(".kept")])"""


def memories(text):
    """By id: the words, whether they are struck, and the revision."""
    return {name: (words, bool(struck), rev) for struck, words, name, rev in LINE.findall(text)}


class Review:
    """`shown` and `kept` are what the page must show, and `committed` is what git must have."""

    def __init__(self, folder, page, agent, restart):
        self.folder, self.page, self.agent, self.restart_server = folder, page, agent, restart
        self.random, self.count = random.Random(29), 0
        self.committed, self.shown, self.kept, self.message = {}, {}, {}, ""
        self.commits = self.refusals = 0

    def stored(self):
        return memories(self.folder.read("memory/facts.md"))

    def uncommitted(self):
        return {name: line for name, line in self.stored().items() if self.committed.get(name) != line}

    def chosen(self):
        return {name: line for name, line in self.shown.items() if self.kept.get(name) == line}

    def words(self):
        self.count += 1
        return f"{self.random.choice(['Note', 'Ghi chú', '笔记'])} {self.count}"

    def card(self, name):
        return self.page.locator(f".change[data-id$=' {name}']")

    def any_card(self, *, struck=None):
        names = [name for name, line in self.shown.items() if struck in (None, line[1])]
        return self.random.choice(names) if names else None

    def send(self, scope, label, action):
        """Press a button. Returns the memories as the server found them, or None if the request was lost."""
        page, luck = self.page, self.random.random()
        if luck < 0.1:
            page.route(f"**/api/{action}", lambda route: route.abort(), times=1)
            press(scope, label)
            found = None
        else:
            with held_back(page, action):
                press(scope, label)
                if luck < 0.3:
                    page.mouse.down()
                    page.mouse.up()
                elif luck < 0.5:
                    self.write()
                found, self.bytes = self.stored(), self.folder.snapshot()
        expect(page.locator("body")).to_have_attribute("data-sending", "false")
        return found

    def act_on(self, name, label, action):
        """Says whether it was carried out, which it must be exactly if the memory has the words shown."""
        found = self.send(self.card(name), label, action)
        is_done = bool(found) and found[name][:2] == self.shown[name][:2]
        if found and not is_done and found[name][0] == self.shown[name][0] and action == "forget":
            return False  # the agent had forgotten it too
        assert self.page.locator("#toast.error").count() == (not is_done)
        if is_done:
            self.follow(name)
        elif found:
            assert self.folder.snapshot() == self.bytes
        return is_done

    def follow(self, name):
        was_kept = name in self.chosen()
        self.shown.pop(name, None)
        if line := self.uncommitted().get(name):
            self.shown[name] = line
            self.kept |= {name: line} if was_kept else {}

    def write(self):
        active = [name for name, line in self.stored().items() if not line[1]]
        luck = self.random.random()
        if (luck < 0.5 and len(self.uncommitted()) < 12) or not active:
            self.agent.remember(self.words())
        elif luck < 0.9:
            self.agent.update(self.random.choice(active[-8:]), self.words())
        else:
            self.agent.forget(self.random.choice(active[-8:]))

    def keep(self):
        if name := self.any_card():
            self.card(name).focus()
            self.page.keyboard.press("Alt+y")
            self.kept = self.chosen()
            if not self.kept.pop(name, None):
                self.kept[name] = self.shown[name]

    def type(self):
        if self.shown:
            self.message += (more := self.words())
            self.page.get_by_label("Commit message").press("End")
            self.page.keyboard.insert_text(more)

    def edit(self):
        if name := self.any_card(struck=False):
            press(self.card(name), "Edit")
            box, text = self.page.get_by_label("The memory's text"), self.words()
            box.fill(text)
            if self.act_on(name, "Save", "update"):
                assert self.stored()[name][0] == text
            else:
                expect(box).to_have_value(text)
                box.press("Escape")

    def forget(self):
        if not (name := self.any_card(struck=False)) or not self.act_on(name, "Forget", "forget"):
            return
        luck, before = self.random.random(), self.bytes
        if luck < 0.7:
            self.card(name).focus()
            self.page.keyboard.press("Alt+b" if luck < 0.35 else "Alt+z")
            expect(self.page.locator("#toast")).to_contain_text("It is back." if luck < 0.35 else "Undone")
            expect(self.page.locator("body")).to_have_attribute("data-sending", "false")
            assert self.folder.snapshot() == before
            self.follow(name)

    def commit(self):
        if not (chosen := self.chosen()):
            return
        found = self.send(self.page, f"Commit {len(chosen)} kept", "commit")
        if found and all(found[name] == line for name, line in chosen.items()):
            assert not self.message or self.folder.git("log", "-1", "--format=%s").strip() == self.message
            self.committed |= chosen
            self.shown = {name: line for name, line in self.shown.items() if name not in chosen}
            self.message, self.commits = "", self.commits + 1
        else:
            self.refusals += bool(found)
        assert memories(self.folder.git("show", "HEAD:memory/facts.md")) == self.committed

    def take_in(self):
        if self.shown != self.uncommitted():
            self.page.evaluate(REFRESH)
            self.page.locator("main").press("Alt+t")
            self.shown = self.uncommitted()

    def reload(self):
        visit(self.page, "changes")
        self.shown = self.uncommitted()

    def restart(self):
        self.restart_server()

    def check(self):
        kept = self.chosen()
        expected = [[name, words, struck, name in kept] for name, (words, struck, _) in self.shown.items()]
        assert sorted(self.page.evaluate(CARDS)) == sorted(expected)
        if self.shown:
            assert self.page.get_by_label("Commit message").input_value() == self.message


def test_each_commit_holds_what_was_shown_and_chosen_and_nothing_typed_is_lost(folder, browser):
    folder.write("memory/facts.md", "# Facts\n")
    for command in (["init"], ["add", "-A"], ["commit", "-m", "Start"]):
        folder.git(*command)
    config = MemoryConfig(folder.root, embedding=EmbeddingConfig(model="none"))
    with SyncMemWeave(config) as agent, browser.new_context() as context, ExitStack() as server:
        page, faults = context.new_page(), []
        page.on("pageerror", lambda error: faults.append(error))
        port = ["0"]

        def restart():
            server.close()
            running = server.enter_context(
                serving("-w", folder.root, "serve", "--embedding-model", "none", port=port[0])
            )
            page.base = running.address.partition("#")[0]
            port[0] = page.base.rstrip("/").rpartition(":")[2]
            with context.new_page() as tab:  # the new link opens beside the old page, and unlocks it
                tab.goto(running.address)
                expect(tab.locator("#totals")).to_contain_text("file")

        restart()
        review = Review(folder, page, agent, restart)
        review.reload()
        weights = {
            "write": 26,
            "keep": 24,
            "type": 8,
            "edit": 8,
            "forget": 8,
            "commit": 10,
            "take_in": 12,
            "reload": 3,
            "restart": 1,
        }
        for number, step in enumerate(review.random.choices([*weights], [*weights.values()], k=STEPS)):
            print(number, step)
            getattr(review, step)()
            review.check()
        assert faults == [] and review.commits >= 10 and review.refusals >= 3
