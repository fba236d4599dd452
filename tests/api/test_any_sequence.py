"""Whatever happens in whatever order, the index equals a fresh one and no scope sees another."""

import json
import re
import shutil
import tempfile
from functools import partial
from pathlib import Path

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule

from memweave import MemoryNotFoundError, ScopeError, SyncMemWeave, load_config
from tests.support import WordCounts

SCOPES = [{}, {"user": "an"}, {"user": "bo"}, {"agent": "x"}, {"user": "an", "agent": "x"}]
scopes, places = st.sampled_from(SCOPES), st.integers(0, 50)
topics = st.sampled_from(["kiln", "glaze kiln", "lò nung", "窑很热", "OPS-7 kiln"])


class Workspace(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.folder = Path(tempfile.mkdtemp())
        self.root, self.number = self.folder / "workspace", 0
        (self.root / "memory").mkdir(parents=True)
        self.memory = self._opened()
        self.live = {}  # the scope of each text that should be recalled

    def teardown(self):
        self.memory.close()
        shutil.rmtree(self.folder)

    def _opened(self, **more):
        return SyncMemWeave(
            load_config(self.root, {"progress": False, "require_user": False} | more),
            embedding_provider=WordCounts(),
        )

    def _text(self, topic):
        self.number += 1
        return f"{topic} n{self.number:03}."

    def _pick(self, place):
        text = sorted(self.live)[place % len(self.live)]
        return next(memory for memory in self.memory.list_memories(all_scopes=True) if memory.text == text)

    @rule(scope=scopes, topic=topics, kind=st.sampled_from([None, "episodic"]))
    def remember(self, scope, topic, kind):
        self.live[self.memory.remember(self._text(topic), type=kind, metadata={"n": 1}, **scope).text] = scope

    @rule(scope=scopes, topic=topics, name=st.sampled_from(["c1", "c2"]))
    def talk(self, scope, topic, name):
        done = self.memory.learn([{"role": "user", "content": self._text(topic)}], conversation=name, **scope)
        self.live[done.operations[0].text] = scope

    @rule(scope=st.sampled_from(SCOPES[:3]), name=st.sampled_from(["c1", "c2"]))
    def purge_a_conversation(self, scope, name):
        before = self.memory.list_memories(all_scopes=True)
        self.memory.purge(conversation=name, **scope)
        for memory in (m for m in before if (m.origin or "").startswith(name)):
            if memory.user == scope.get("user") and (memory.user or not memory.agent):
                del self.live[memory.text]

    @rule(user=st.sampled_from(["an", "bo"]))
    def export_purge_and_load(self, user):
        exported = self.memory.export(user=user).splitlines()
        self.memory.purge(user=user)
        assert user not in self.memory.users()
        self.memory.remember_many(map(json.loads, exported))

    @rule(topic=topics, name=st.sampled_from(["notes", "2026-01-01"]))
    def type_a_bullet_at_the_top(self, topic, name):
        file, text = self.root / f"memory/{name}.md", self._text(topic)
        file.write_bytes(f"- {text}\n".encode() + (file.read_bytes() if file.exists() else b""))
        self.live[text] = {}

    @precondition(lambda self: self.live)
    @rule(
        place=places,
        scope=scopes,
        topic=topics,
        how=st.sampled_from(["update", "forget", "replace", "purge"]),
    )
    def change(self, place, scope, topic, how):
        old, text = self._pick(place), self._text(topic)
        calls = {
            "update": lambda **who: self.memory.update(old.id, text, **who),
            "replace": lambda **who: self.memory.remember(text, replaces=old.id, **who),
            "forget": lambda **who: self.memory.forget(old.id, **who),
            "purge": lambda **who: self.memory.purge(old.id, **who),
        }
        owner = self.live.pop(old.text)
        if scope != owner:
            with pytest.raises((MemoryNotFoundError, ScopeError)):
                calls[how](**scope)
        calls[how](**owner)
        self.live |= {text: owner} if how in ("update", "replace") else {}

    @precondition(lambda self: self.live)
    @rule(place=places, delete=st.booleans())
    def edit_in_an_editor(self, place, delete):
        old = self._pick(place)
        file, owner = self.root / old.path, self.live.pop(old.text)
        text = self._text(old.text.rpartition(" ")[0])  # of the same length
        pattern, new = (f".*{re.escape(old.text)}.*\n", "") if delete else (re.escape(old.text), text)
        file.write_bytes(re.sub(pattern, new, file.read_bytes().decode()).encode())
        self.live |= {} if delete else {text: owner}

    @precondition(lambda self: self.live)
    @rule(place=places)
    def rename(self, place):
        self.number += 1
        (self.root / self._pick(place).path).rename(self.root / f"memory/moved-{self.number}.md")

    @rule(how=st.sampled_from(["rebuild", "delete", "reopen"]))
    def start_over(self, how):
        if how == "delete":
            shutil.rmtree(self.root / ".memweave", ignore_errors=True)
        else:
            self.memory.rebuild_index() if how == "rebuild" else self.memory.close()

    @invariant()
    def index_equals_a_fresh_one(self):
        def answers(memory):
            found = [
                memory.search(query, max_results=100, min_score=0, all_scopes=True)
                for query in ("kiln", "窑 lo")
            ]
            return (
                found,
                memory.list_memories(all_scopes=True),
                [(f.path, f.hash, f.chunks) for f in memory.files()],
            )

        with (
            tempfile.TemporaryDirectory() as other,
            self._opened(db_path=f"{other}/i", backend="sqlite") as fresh,
        ):
            assert answers(self.memory) == answers(fresh)

    @invariant()
    def each_scope_sees_its_own_and_the_shared(self):
        for scope in SCOPES:
            visible = {text for text, owner in self.live.items() if owner.items() <= scope.items()}
            assert {memory.text for memory in self.memory.list_memories(**scope)} == visible
            paged = [self.memory.list_memories(after="", limit=3, **scope)]
            while paged[-1]:
                paged.append(self.memory.list_memories(after=paged[-1][-1].id, limit=3, **scope))
            assert sorted(memory.text for page in paged for memory in page) == sorted(visible)
            assert {m.text for m in self.memory.list_memories(metadata={"n": {"ne": 2}}, **scope)} == visible
            recalled = str(self.memory.search("kiln nung 窑", max_results=100, min_score=0, **scope))
            recalled += self.memory.context(**scope)
            assert set(re.findall(r"\bn\d{3}\.", recalled)) <= {text[-5:] for text in visible}

    @invariant()
    def ids_and_exports_keep_the_scope(self):
        for memory in self.memory.list_memories(all_scopes=True)[-2:]:
            for scope in SCOPES:
                if self.live[memory.text].items() <= scope.items():
                    assert self.memory.show(memory.id, **scope) == memory
                    continue
                for call in (
                    partial(self.memory.show, memory.id),
                    partial(self.memory.list_memories, after=memory.id),
                ):
                    with pytest.raises(MemoryNotFoundError):
                        call(**scope)
        for user in ("an", "bo"):
            held = [json.loads(line) for line in self.memory.export(user=user).splitlines()]
            own = {text for text, owner in self.live.items() if owner.get("user") == user}
            assert {
                line["text"] for line in held if (line["kind"], line["status"]) == ("memory", "active")
            } == own
            assert {line["user"] for line in held} <= {user} and (user in self.memory.users()) == bool(held)


TestWorkspace = Workspace.TestCase
TestWorkspace.settings = settings(max_examples=5, stateful_step_count=20)
pytestmark = pytest.mark.slow
