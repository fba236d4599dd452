"""Commit the memory files whole, or only some of their changes, with a default message.

A message is shown widely and outlives its files. It never quotes text that is gone, unapproved or private.
"""

from __future__ import annotations

import logging
import re
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace

from memweave.config import SETTINGS_FILE
from memweave.history.diff import Pair, describe, is_private, pairs
from memweave.history.log import History
from memweave.history.patch import carry
from memweave.history.repository import MEMORY, Repository
from memweave.text.display import count, one_line
from memweave.types import Change, Commit
from memweave.workspace.discovery import IGNORE_FILE
from memweave.workspace.init import ATTRIBUTES_FILE, PRIVATE_RULES_FILE

_LISTED = 20
_VERBS = {"added": "add", "changed": "change", "forgotten": "forget"}

log = logging.getLogger(__name__)

# Picks from all uncommitted changes those to commit. It may refuse by raising.
Choice = Callable[[Sequence[Pair]], Sequence[Pair]]

_SETTINGS = (SETTINGS_FILE, IGNORE_FILE, ATTRIBUTES_FILE, PRIVATE_RULES_FILE)  # a teammate needs these too


def commit_message(changed: Sequence[Pair], title: str | None, filtered: Collection[str]) -> str:
    """Sum up the changes. Files in `filtered` are not quoted, since their filter may encrypt them."""
    changes = list(map(describe, changed))
    shown = [_is_public(pair, filtered) for pair in changed]
    withheld = {_words(change.text) for change, public in zip(changes, shown, strict=True) if not public}

    def detail(change: Change, public: bool) -> str:
        is_active = change.after and change.after.status == "active"
        if is_active and any(m and (m.user or m.agent) for m in (change.before, change.after)):
            return f"(private, in {one_line(change.path)})"
        if not public or _repeats(change.text, withheld):
            return ""
        text = one_line(" ".join(change.text.split()))
        return text if len(text) <= 80 else f"{text[:79]}…"

    return _message(title or "Memory", changes, list(map(detail, changes[:_LISTED], shown)))


def revert_message(undone: Commit, changes: Sequence[Change]) -> str:
    """Quote no memory, because a revert takes text out or brings back text that was taken out."""
    subject = undone.message.partition("\n")[0]
    texts = {_words(m.text) for change in changes for m in (change.before, change.after) if m}
    name = (undone.rev or "")[:8] if _repeats(subject, texts) else f'"{subject}"'
    return _message(f"Revert {name}", changes, [""] * min(len(changes), _LISTED))


def _message(title: str, changes: Sequence[Change], details: Sequence[str]) -> str:
    numbers: Counter[str] = Counter(change.kind for change in changes)
    deeds = ", ".join(f"{verb} {numbers[kind]}" for kind, verb in _VERBS.items() if numbers[kind])
    lines = [
        f"{change.kind} {change.id}" + (f": {detail}" if detail else "")
        for change, detail in zip(changes, details, strict=False)
    ]
    if rest := len(changes) - len(lines):
        lines.append(f"and {count(rest, 'more change')}")
    return "\n".join([f"{title}: {deeds or 'edit the files'}", "", *lines])


def _is_public(pair: Pair, filtered: Collection[str]) -> bool:
    after = pair[1]
    if after is None or after.memory.status != "active" or after.memory.path in filtered:
        return False
    return after.block.kind != "heading" and not is_private(pair)


def _repeats(text: str, others: Collection[str]) -> bool:
    words = _words(text)
    return any(other and other in words for other in others)


def _words(text: str) -> str:
    return " ".join(re.findall(r"\w+", text.casefold()))


def commit(
    history: History,
    message: str | None,
    *,
    title: str | None = None,
    among: Collection[str] | None = None,
    choose: Choice | None = None,
    rest_if_all: bool = False,
) -> Commit | None:
    """Make a commit in each repository that has changes. Return the first, with the changes of all.

    `among` limits it to these files, and `choose` to some changes. With `rest_if_all`, a choice of all
    changes also takes the settings and the files in which no memory has changed.
    """
    drafts = [_Draft(history, git, among) for git in history.repositories]
    every = [change for draft in drafts for change in draft.changes if history.is_for_git(change)]
    chosen = set(map(id, choose(every) if choose else every))
    takes_rest = choose is None or (rest_if_all and len(chosen) == len(every))
    made: list[Commit] = []
    changes: list[Change] = []
    for draft in drafts:
        git, taken = draft.git, [change for change in draft.changes if id(change) in chosen]
        text = message or commit_message(taken, title, git.filtered(draft.paths))
        if choose is None and not draft.withheld and not git.is_sparse:
            rev = git.commit(draft.paths, text) if draft.paths else None
        else:
            files = draft.contents(taken, with_rest=takes_rest)
            rev = git.commit_contents(files, text) if files else None
        if rev:
            made.append(git.describe(rev))
            changes += map(describe, taken)
            _warn(git, taken)
    history.warn_if_unseen(changed=any(change.path.startswith(MEMORY) for change in changes))
    return replace(made[0], changes=tuple(changes)) if made else None


class _Draft:
    """One repository's uncommitted files. Each is read once, so a later write cannot slip into the commit."""

    def __init__(self, history: History, git: Repository, among: Collection[str] | None) -> None:
        self.git, self._workspace, self._head = git, history.workspace, git.head()
        self.paths = [
            path for path in history.uncommitted_in(git, _SETTINGS) if among is None or path in among
        ]
        self._now = {path: history.on_disk(path) for path in self.paths}
        notes = [path for path in self.paths if path not in _SETTINGS]
        self._notes = {note.path: note for note in history.notes((path, self._now[path]) for path in notes)}
        self.changes = pairs(history.notes_at(git, self._head, notes), self._notes.values())
        # The files that cannot be committed whole, since they hold what stays out of git.
        self.withheld = _paths_of([change for change in self.changes if not history.is_for_git(change)])
        self.withheld |= {path for path, note in self._notes.items() if history.privacy.keeps_out(note.owner)}

    def contents(self, taken: Sequence[Pair], *, with_rest: bool) -> dict[str, bytes | None]:
        workspace, touched, files = self._workspace, sorted(_paths_of(taken)), {}
        committed = self.git.checked_out(self._head, touched)
        for path in touched:
            now = self._notes.get(path) or workspace.note(path, b"")
            data = carry(workspace, committed.get(path), now, taken)
            is_all = not pairs([workspace.note(path, data or b"")], [now])
            files[path] = self._now[path] if is_all else data
        if with_rest:
            changed = _paths_of(self.changes)
            for path in self.paths:
                is_unread = self._now[path] is None and (workspace.root / path).exists()
                if not (path in self.withheld or is_unread or (path in changed and path not in files)):
                    files[path] = self._now[path]
        return files


def _paths_of(changes: Sequence[Pair]) -> set[str]:
    return {part.memory.path for change in changes for part in change if part}


def _warn(git: Repository, taken: Sequence[Pair]) -> None:
    if private := sorted({after.memory.path for _, after in taken if after and is_private((None, after))}):
        log.warning(
            "private memories in %s (%s) are now in git, where everyone with the repository can read them; "
            "set commit_private = false in %s to keep them out",
            count(len(private), "file"),
            ", ".join(private[:3]),
            SETTINGS_FILE,
        )
    if not git.holds("") and git.is_detached():  # as `git submodule update` leaves it
        log.warning("%s is on no branch; run `git switch -c NAME` there to keep it", git.folder)
