"""Commit the memory files whole, or only some of their changes."""

from __future__ import annotations

import logging
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace

from memweave.config import SETTINGS_FILE
from memweave.history.carrying import carry
from memweave.history.changes import Pair, describe, is_private, pairs
from memweave.history.messages import commit_message
from memweave.history.paths import MEMORY
from memweave.history.reader import History
from memweave.history.repository import Repository
from memweave.text.display import count
from memweave.types import Change, Commit
from memweave.workspace.layout import ATTRIBUTES_FILE, PRIVATE_RULES_FILE
from memweave.workspace.rules import IGNORE_FILE

log = logging.getLogger(__name__)

# Picks from all uncommitted changes those to commit. It may refuse by raising.
Choice = Callable[[Sequence[Pair]], Sequence[Pair]]

_SETTINGS = (SETTINGS_FILE, IGNORE_FILE, ATTRIBUTES_FILE, PRIVATE_RULES_FILE)  # a teammate needs these too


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
