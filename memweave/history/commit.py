"""Commit the memory files whole, or only some of their changes, with a default message.

A message is shown widely and outlives its files. It never quotes text that is gone, unapproved or private.
"""

from __future__ import annotations

import contextlib
import logging
import re
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace

from memweave.config import SETTINGS_FILE
from memweave.exceptions import GitError
from memweave.history.diff import Pair, describe, is_private, paths_of
from memweave.history.log import History
from memweave.history.repository import MEMORY, Repository
from memweave.history.uncommitted import FileChange, Uncommitted
from memweave.text.display import count, one_line
from memweave.types import Change, Commit

_LISTED = 20
_VERBS = {"added": "add", "changed": "change", "forgotten": "forget"}

log = logging.getLogger(__name__)

Chosen = tuple[Sequence[Pair], Sequence[FileChange]]
# Picks from all uncommitted changes those to commit. It may refuse by raising.
Choice = Callable[[Sequence[Pair], Sequence[FileChange]], Chosen]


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
) -> list[Commit]:
    """Make a commit in each repository that has changes, or in none if one of them fails.

    `among` limits it to these files, and `choose` to some changes.
    """
    drafts = [Uncommitted(history, git, among) for git in history.repositories]
    chosen = None
    if choose:
        picked = choose([c for d in drafts for c in d.changes], [f for d in drafts for f in d.file_changes])
        chosen = {id(change) for changes in picked for change in changes}
    made: list[tuple[Repository, str, list[Pair]]] = []
    with contextlib.ExitStack() as rollback:
        for draft in drafts:
            git, head = draft.git, draft.git.head()
            taken = [change for change in draft.changes if chosen is None or id(change) in chosen]
            text = message or commit_message(taken, title, git.filtered(draft.paths))
            if chosen is None and not draft.withheld and not git.is_sparse:
                rev = git.commit(draft.paths, text) if draft.paths else None
            else:
                files = [change for change in draft.file_changes if chosen is None or id(change) in chosen]
                contents = draft.contents(taken, files)
                rev = git.commit_contents(contents, text) if contents else None
            if rev:
                rollback.callback(git.uninterrupted().move_head, rev, head)
                made.append((git, rev, taken))
        rollback.pop_all()
    for git, _, taken in made:
        _warn(git, taken)
    history.warn_if_unseen(changed=any(p.startswith(MEMORY) for *_, taken in made for p in paths_of(taken)))
    return [replace(git.describe(rev), changes=tuple(map(describe, taken))) for git, rev, taken in made]


def as_one(commits: Sequence[Commit]) -> Commit | None:
    """The first repository's commit, with the changes of all."""
    changes = tuple(change for made in commits for change in made.changes)
    return replace(commits[0], changes=changes) if commits else None


def take_back(history: History, revs: Sequence[str]) -> None:
    """Undo the last commit of each repository, or of none, and leave the changes in the files."""
    found = list(map(history.resolve, revs))
    for git, rev in found:
        if not git.can_take_back(rev):
            raise GitError(f"{rev[:8]} is no longer the last commit, or has been pushed; use `mem revert`")
    with contextlib.ExitStack() as rollback:
        for git, rev in found:
            git.move_head(rev, parent := git.parent(rev))
            rollback.callback(git.uninterrupted().move_head, parent, rev)
        rollback.pop_all()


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
