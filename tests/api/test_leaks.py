"""After any sequence of steps, no private or purged text is open to git or another scope, or returns."""

import json
import os
import shutil
import tempfile
from pathlib import Path

import pytest
from hypothesis import Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule

from memweave import SyncMemWeave, load_config
from tests.agents.conftest import Talk
from tests.support import Folder, run_cli

SCOPES = [{}, {"user": "an"}, {"user": "bo"}, {"agent": "x"}]
scopes, picks, sessions = st.sampled_from(SCOPES), st.integers(0, 50), st.sampled_from(["s1", "s2"])


class Clone(RuleBasedStateMachine):
    """Each text holds a marker of its own."""

    def __init__(self):
        super().__init__()
        self.base = Path(tempfile.mkdtemp()).resolve()
        self.main = self.here = Folder(self.base / "main")
        self.main.git("init", "-q", "-b", "main")
        self.main.git("remote", "add", "origin", "https://example.com/team.git")
        self.main.git("commit", "-qm", "Start", "--allow-empty")
        os.chdir(self.main.root)
        run_cli("setup", "claude")
        self.memory = SyncMemWeave(load_config(self.main.root, {"progress": False}))
        self.number, self.talks, self.logs, self.asked = 0, {}, {}, set()
        self.owners = {}  # the scope of each marker that was stored
        self.not_for_git, self.erased, self.turns = set(), set(), {}  # `turns` has each one's session

    def teardown(self):
        self.memory.close()
        os.chdir(self.base.parent)
        shutil.rmtree(self.base)

    def _marker(self, scope=None, session=None):
        self.number += 1
        self.owners[marker := f"mk{self.number:03}x"] = scope or {}
        if session or (scope or {}).get("user"):
            self.not_for_git.add(marker)
        if session:
            self.turns[marker] = session
        return marker

    def _stored(self, *statuses):
        return [m for status in statuses for m in self.memory.list_memories(all_scopes=True, status=status)]

    def _pick(self, pick, statuses=("active",)):
        found = [m for m in self._stored(*statuses) if "mk" in m.text]
        memory = found[pick % len(found)] if found else None
        return memory, memory and {k: v for k in ("user", "agent") if (v := getattr(memory, k))}

    @rule(scope=scopes, kind=st.sampled_from([None, "episodic"]), pending=st.booleans())
    def remember(self, scope, kind, pending):
        text = f"A kiln {self._marker(scope)}."
        self.memory.remember(text, type=kind, pending=pending, all_scopes=True, **scope)

    @rule(scope=scopes)
    def remember_on_the_command_line(self, scope):
        os.chdir(self.here.root)
        run_cli("remember", f"A wheel {self._marker(scope)}.", *(f"--{k}={v}" for k, v in scope.items()))
        os.chdir(self.main.root)

    @rule(user=st.sampled_from(["an", "bo"]), session=sessions)
    def learn_and_prefer(self, user, session):
        said = [{"role": "user", "content": f"I like {self._marker({'user': user})}."}]
        self.memory.learn(said, user=user, conversation=session)
        self.memory.set_preference(user, f"key{self.number}", self._marker({"user": user}))

    @rule(pick=picks, how=st.sampled_from(["update", "replace", "forget"]), pending=st.booleans())
    def change(self, pick, how, pending):
        old, scope = self._pick(pick)
        if old and not old.via:
            options = {"pending": pending, "all_scopes": True, **scope}
            if how == "forget":
                self.memory.forget(old.id, **options)
            elif how == "update":
                self.memory.update(old.id, f"A glaze {self._marker(scope)}.", **options)
            else:
                self.memory.remember(f"A clay {self._marker(scope)}.", replaces=old.id, **options)

    @rule(session=sessions, hides=st.booleans())
    def ask(self, session, hides):
        talk = self.talks.setdefault(session, Talk("claude", self.here.root, f"{self.base.name}-{session}"))
        talk.folder, prompt = self.here.root, f"Fire {self._marker(session=session)} please."
        if hides:
            self.erased.add(hidden := self._marker())
            prompt += f" <private>{hidden}</private>"
        context = talk.ask(prompt)
        assert [marker for marker in self.owners if marker in context and self.owners[marker]] == []
        self.logs.setdefault(session, []).append(("user", prompt))
        self.asked.add(session)

    @precondition(lambda self: self.asked)
    @rule(pick=picks)
    def answer(self, pick):
        self.asked.remove(session := sorted(self.asked)[pick % len(self.asked)])
        hidden = self.logs[session][-1][1].partition("<private>")[2].removesuffix("</private>")
        self.talks[session].answer(answer := f"Done {self._marker(session=session)} with {hidden or 'it'}.")
        self.logs[session].append(("assistant", answer))

    @precondition(lambda self: self.logs)
    @rule()
    def import_the_logs(self):
        for session, log in self.logs.items():
            name = self.talks[session].name
            records = ({"type": role, "sessionId": name, "message": {"content": text}} for role, text in log)
            file = Folder(self.base / "logs").write(f"{session}.jsonl", "\n".join(map(json.dumps, records)))
            self.memory.import_history(file, shared=True)

    @rule(pick=picks)
    def purge_a_line(self, pick):
        memory, scope = self._pick(pick, ("active", "forgotten", "pending"))
        if memory:
            copies = [m for m in self._stored("active", "forgotten", "pending") if m.text == memory.text]
            for copy in (copy for copy in copies if copy in self._stored(copy.status)):
                self.memory.purge(copy.id, all_scopes=True, **scope)
            self.erased |= {marker for marker in self.owners if marker in memory.text}

    @rule(user=st.sampled_from(["an", "bo"]))
    def purge_a_user(self, user):
        self.memory.purge(user=user)
        self.erased |= {marker for marker, scope in self.owners.items() if scope.get("user") == user}

    @precondition(lambda self: self.talks)
    @rule(pick=picks)
    def purge_a_session(self, pick):
        session = sorted(self.talks)[pick % len(self.talks)]
        self.memory.purge(conversation=self.talks[session].name)
        self.erased |= {marker for marker, own in self.turns.items() if own == session}

    @rule()
    def add_or_remove_a_worktree(self):
        if self.here is self.main:
            self.main.git("worktree", "add", "-q", "--detach", str(self.base / "other"))
            self.here = Folder(self.base / "other")
        else:
            self.main.git("worktree", "remove", "--force", str(self.here.root))
            self.here = self.main

    @rule(how=st.sampled_from(["mem", "git", "clean"]))
    def use_git(self, how):
        before = self._stored("active")
        if how == "mem":
            self.memory.commit()
        elif how == "git":
            self.here.git("add", "-A")
            self.here.git("commit", "-qm", "All", "--allow-empty")
        else:
            self.here.git("clean", "-fdXq")
        assert self._stored("active") == before

    @invariant()
    def git_could_take_nothing_private(self):
        taken = self.main.git("log", "--all", "-p", "--format=%B").encode()
        taken += b"".join(data for folder in (self.main, self.here) for data in folder.snapshot().values())
        assert [marker for marker in self.not_for_git if marker.encode() in taken] == []

    @invariant()
    def nothing_erased_is_there(self):
        files = [file for file in self.main.root.rglob("*") if file.is_file() and "objects" not in file.parts]
        held = b"".join(file.read_bytes() for file in files if file.name != "COMMIT_EDITMSG")
        assert [marker for marker in self.erased if marker.encode() in held] == []

    @invariant()
    def no_scope_reads_another_and_no_turn_is_doubled(self):
        for scope in SCOPES:
            found = self.memory.search("kiln wheel glaze clay like", max_results=99, min_score=0, **scope)
            seen = ascii(
                [found, self.memory.context(**scope), self.memory.list_memories(status="pending", **scope)]
            )
            assert [
                m for m, own in self.owners.items() if m in seen and not own.items() <= scope.items()
            ] == []
        texts = [memory.text for memory in self._stored("active") if memory.via]
        assert len(texts) == len(set(texts))


@pytest.mark.slow
def test_nothing_leaks_or_returns(monkeypatch, tmp_path):
    monkeypatch.setenv("MEMWEAVE_EMBEDDING_MODEL", "none")
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    Clone.TestCase.settings = settings(max_examples=5, stateful_step_count=30, phases=[Phase.generate])
    Clone.TestCase().runTest()
