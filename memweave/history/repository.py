"""The git repositories that hold a workspace's files. Paths are relative to the workspace."""

from __future__ import annotations

import contextlib
import datetime as dt
import io
import itertools
import os
import shutil
import tempfile
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from memweave.core.paths import is_personal
from memweave.core.validation import MAX_FILE_BYTES
from memweave.exceptions import GitError
from memweave.types import Commit
from memweave.workspace.git import Git, GitFailedError, checkout_of
from memweave.workspace.workspace import Workspace

MEMORY = "memory/"

UNTRACKED, EDITED, _INTENDED = "??", " M", " A"  # codes of `git status`
_EVERYTHING = (MEMORY, "")
_MOST_PATHS = 50  # in one command line, which Windows limits to 32,767 characters
_FIRST_PAGE = 25  # commits
_MERGES = 50
_REFLOG = 100  # entries
_NOBODY = {"NAME": "memweave", "EMAIL": "memweave@localhost"}
# `git log` obeys settings that are meant for people.
_LOG = ("log", "--no-show-signature", "--no-color", "--no-follow", "--encoding=UTF-8")


@dataclass(frozen=True, slots=True)
class PathMap:
    """Where a repository keeps memory/ and the rest of the workspace.

    Each is a prefix that is empty or ends in a slash, or None if the repository does not hold that part.
    """

    memory: str | None
    rest: str | None

    def to_git(self, path: str) -> str | None:
        if is_personal(path):
            return None
        if f"{path}/".startswith(MEMORY):
            return None if self.memory is None else self.memory + path[len(MEMORY) :]
        return None if self.rest is None else self.rest + path

    def from_git(self, path: str) -> str | None:
        if self.memory is not None and path.startswith(self.memory):
            return MEMORY + path.removeprefix(self.memory)
        if self.rest is not None and path.startswith(self.rest) and not path.startswith(self.rest + MEMORY):
            return path.removeprefix(self.rest)
        return None


class Repository:
    """All methods block, so async callers run them in a thread. An instance serves one operation."""

    def __init__(self, git: Git, paths: PathMap) -> None:
        self._git, self._map, self.folder = git, paths, git.folder
        self._parents: dict[str, str | None] = {}

    @property
    def is_sparse(self) -> bool:
        """`git add` then refuses a file outside the folders that are checked out."""
        checkout = checkout_of(self.folder)
        return checkout is not None and checkout.is_sparse

    def uninterrupted(self) -> Repository:
        """The same repository, for steps that must run also when the operation was cancelled."""
        return Repository(Git(self.folder), self._map)

    def holds(self, path: str) -> bool:
        return self._map.to_git(path) is not None

    def resolve(self, rev: str) -> str | None:
        """Return the id of the commit that a user's text names."""
        if "\0" in rev or rev.startswith(("-", "^")):
            return None
        # In two steps, because `:/words` would take a suffix for more words.
        named = self._text("rev-parse", "--verify", "--quiet", rev, no=(1, 128))
        return self._commit_id(named) if named else None

    def head(self) -> str | None:
        return self._commit_id("HEAD")

    def parent(self, rev: str) -> str | None:
        if rev not in self._parents:
            self._parents[rev] = self._commit_id(f"{rev}^")
        return self._parents[rev]

    def lacks_parent(self, rev: str) -> bool:
        """Whether a shallow clone ends at this commit, which then seems to have added every file."""
        headers = self._git.query("cat-file", "commit", rev).partition(b"\n\n")[0]
        return b"\nparent " in headers and self.parent(rev) is None

    def is_detached(self) -> bool:
        return not self._text("symbolic-ref", "--quiet", "HEAD", no=(1,))

    def memory_submodule(self, rev: str | None) -> str | None:
        """Return the commit that `rev` records for memory/, if that is a submodule."""
        if rev is None or self._map.rest is None:
            return None
        entry = self._text("ls-tree", rev, "--", _literal(self._map.rest + MEMORY.rstrip("/")))
        return entry.split()[2] if entry.startswith("160000 ") else None

    def ignores(self, path: str) -> bool:
        return bool(self._text("check-ignore", "--no-index", "--", f"./{self._map.to_git(path)}", no=(1,)))

    def ignored(self, paths: Iterable[str]) -> set[str]:
        listing = b"".join(os.fsencode(f"./{path}") + b"\0" for path in self._theirs(paths))
        found = self._git.query("check-ignore", "-z", "--stdin", given=listing, no=(1,)) if listing else b""
        return set(self._ours(name.removeprefix("./") for name in os.fsdecode(found).split("\0") if name))

    def merge_base(self, one: str, other: str) -> str | None:
        return self._text("merge-base", one, other, no=(1,)) or None

    def staged(self, wanted: Callable[[str], bool]) -> dict[str, bytes | None]:
        """Read the files as the next commit would have them. One that is not merged yet gives None."""
        # While `git commit -a` runs its hooks, that commit's files are listed in another index.
        index = Path(os.environ.get("GIT_INDEX_FILE", "")).absolute()
        is_own = index.is_file() and self._git_folder() in index.resolve().parents
        variables = {"GIT_INDEX_FILE": str(index)} if is_own else {}
        places = self._pathspecs(_EVERYTHING)
        blobs, unmerged = {}, set()
        for entry in self._git.query("ls-files", "--stage", "-z", "--", *places, variables=variables).split(
            b"\0"
        )[:-1]:
            about, _, name = os.fsdecode(entry).partition("\t")
            (mode, blob, stage), path = about.split(), self._map.from_git(name)
            if path and wanted(path) and mode.startswith("100"):
                blobs[path] = blob
                unmerged.update([path] if stage != "0" else [])
        return {**self._contents(blobs, "the index"), **dict.fromkeys(unmerged)}

    def status(self) -> list[tuple[str, str]]:
        """List the code and the path of each file that is staged, edited or untracked."""
        options = ("--porcelain", "-z", "--no-renames", "--untracked-files=all", "--ignore-submodules=all")
        entries = self._fields("status", *options, "--", *self._pathspecs(_EVERYTHING))
        return [(entry[:2], path) for entry in entries if (path := self._map.from_git(entry[3:]))]

    def changed_between(self, old: str | None, new: str) -> list[str]:
        """List the paths that differ. With no `old`, that is every path in `new`."""
        command, ends = ("diff-tree", [old, new]) if old else ("ls-tree", [new])
        places = self._pathspecs(_EVERYTHING)
        return self._ours(self._fields(command, "-r", "-z", "--name-only", *ends, "--", *places))

    def filtered(self, paths: Iterable[str]) -> set[str]:
        """Select the files that git stores in another form, such as encrypted or as a pointer."""
        listing = b"".join(os.fsencode(path) + b"\0" for path in self._theirs(paths))
        if not listing:
            return set()
        attributes = ("filter", "ident", "working-tree-encoding")
        fields = os.fsdecode(self._git.query("check-attr", "-z", "--stdin", *attributes, given=listing))
        names, values = fields.split("\0")[:-1:3], fields.split("\0")[2::3]
        unused = ("unspecified", "unset")
        return set(self._ours(n for n, value in zip(names, values, strict=True) if value not in unused))

    def read(self, rev: str | None, paths: Sequence[str]) -> dict[str, bytes]:
        """Read those of the files that `rev` has. Line ends may differ from those of a checkout."""
        return self._contents(self._blobs(rev, paths), rev)

    def _contents(self, blobs: dict[str, str], rev: str | None) -> dict[str, bytes]:
        # One by one, because a batch gives each file's size from before the filter.
        found = {path: self._smudged(path, blobs.pop(path)) for path in self.filtered(blobs)}
        if blobs:
            wanted = "".join(f"{blob}\n" for blob in blobs.values()).encode()
            batch = io.BytesIO(self._git.query("cat-file", "--batch", given=wanted))
            for path in blobs:
                size = batch.readline().split()[-1]
                if not size.isdigit():
                    raise GitError(f"git has lost the content of {path} in {rev}; `git fsck` says more")
                found[path] = batch.read(int(size) + 1)[:-1]
        return {path: data for path, data in found.items() if len(data) <= MAX_FILE_BYTES}

    def checked_out(self, rev: str | None, paths: Sequence[str]) -> dict[str, bytes]:
        """Like `read`, but with exactly the bytes that a checkout would write."""
        return {path: self._smudged(path, blob) for path, blob in self._blobs(rev, paths).items()}

    def commits(self, places: Sequence[str] = _EVERYTHING) -> Iterator[tuple[Commit, list[str]]]:
        """Yield the commits that changed these files or folders, the newest first, each with those paths.

        Merges are left out, since their branches hold the same changes. Git is asked for a page at a time.
        """
        skipped, size = 0, _FIRST_PAGE
        while page := self.touched(places, options=(f"--skip={skipped}", f"--max-count={size}")):
            yield from zip(self._described(list(page)), page.values(), strict=True)
            skipped, size = skipped + size, 4 * size

    def touched(
        self, places: Sequence[str] = _EVERYTHING, options: Sequence[str] = ()
    ) -> dict[str, list[str]]:
        """Like `commits`, but all at once and only their ids."""
        listing = self._log(
            "--format=%x00%H %P", "-z", "--name-only", "--no-renames", "--root", *options, places=places
        )
        found = {}
        for ids, _, names in (
            entry.strip("\0").partition("\0\n") for entry in listing.split("\0\0") if entry
        ):
            rev, _, parent = ids.partition(" ")
            found[rev], self._parents[rev] = self._ours(names.split("\0")), parent or None
        return found

    def changing(self, pattern: str, places: Sequence[str] = _EVERYTHING) -> dict[str, list[str]]:
        """Like `touched`, for the commits that add or remove a line which matches `pattern`."""
        return self.touched(places, ("--text", "--no-textconv", f"-G{pattern}"))

    def merges(self) -> list[tuple[str, str]]:
        """The two sides of the current merge, and of the latest merges and rebases."""
        checkout, head, places = checkout_of(self.folder), self.head(), self._pathspecs(_EVERYTHING)
        other = self._commit_id("MERGE_HEAD") or (checkout.squashed if checkout else None)
        if not head:
            return []
        # `-c` lists the files that differ from both parents, and most merges have none.
        options = ("--merges", f"--max-count={_MERGES}", "-c", "--name-only", "--format=%x00%P")
        listed = map(str.split, self._text(*_LOG, *options, head, "--", *places).split("\0"))
        made = [(words[0], words[1]) for words in listed if len(words) > 2]
        return [*([(head, other)] if other else []), *made, *self._rebases()]

    def _rebases(self) -> Iterator[tuple[str, str]]:
        """The two sides of this checkout's latest rebases, which only the reflog still knows."""
        steps = self._text(*_LOG, "--walk-reflogs", f"--max-count={_REFLOG}", "--format=%H %gs", "HEAD", "--")
        for step, before in itertools.pairwise(steps.split("\n")):
            if " (start): checkout " in step:
                yield step.partition(" ")[0], before.partition(" ")[0]

    def blame(self, path: str) -> str:
        found = self._git.query("blame", "--line-porcelain", "--", str(self._map.to_git(path)))
        return found.decode(errors="replace")

    def branch_of(self, rev: str) -> str | None:
        """The branch that a commit was made on: the current one, or another that still leads to it."""
        own = self._text("symbolic-ref", "--quiet", "HEAD", no=(1,)) or "HEAD"
        for refs in (own, "refs/heads/*", "refs/remotes/*"):
            name = self._text("name-rev", "--name-only", f"--refs={refs}", rev)
            if name != "undefined" and "^" not in name:  # ^ leads through a merge
                return name.partition("~")[0].removeprefix("remotes/")
        return None

    def describe(self, rev: str) -> Commit:
        return next(self._described([rev]))

    def _described(self, revs: list[str]) -> Iterator[Commit]:
        options = ("--no-walk=unsorted", "--stdin", "-z", "--format=%aI%x00%an%x00%B")
        shown = self._git.query(*_LOG, *options, given="".join(f"{rev}\n" for rev in revs).encode())
        fields = iter(shown.decode(errors="replace").split("\0"))
        for rev, at, author, message in zip(revs, fields, fields, fields, strict=False):
            try:
                moment = dt.datetime.fromisoformat(at)
            except ValueError:  # imported history can have dates that are none
                moment = None
            yield Commit(rev, moment, author, message.strip(), ())

    def commit(self, paths: Sequence[str], message: str) -> str:
        """Commit only these paths. Anything else that is staged stays staged."""
        new = set(paths).intersection(path for code, path in self.status() if code == UNTRACKED)
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            (folder / "message").write_bytes(self._encoded(message))
            try:
                if new:
                    self._git.change("add", "--intent-to-add", *self._listed(new, folder))
                options = ("--quiet", "--cleanup=whitespace", f"--file={folder / 'message'}", "--only")
                self._git.change("commit", *options, *self._listed(paths, folder), variables=self._identity())
            except GitError:
                with contextlib.suppress(GitError):  # the first error is the one to tell
                    self.uninterrupted()._unstage(new, folder)
                raise
        return self._text("rev-parse", "--verify", "HEAD")

    def commit_contents(self, files: Mapping[str, bytes | None], message: str) -> str:
        """Commit these contents, whatever the files hold by now. None deletes. The files stay as they are."""
        for state in ("MERGE_HEAD", "CHERRY_PICK_HEAD", "REVERT_HEAD"):
            if self._commit_id(state):
                raise GitError("git is in the middle of a merge; finish it with `git commit` first")
        head, real = self.head(), self._git_folder() / "index"
        modes = {self._map.from_git(name): about[:6] for about, name in self._entries(head, list(files))}
        entries = b""
        for path, data in files.items():
            name = str(self._map.to_git(path))
            blob = self._git.query(
                "hash-object", "-w", "--stdin", f"--path={name}", given=data or b""
            ).strip()
            mode = "0" if data is None else modes.get(path, "100644")
            entries += b"%s %s\t%s\0" % (mode.encode(), blob, os.fsencode(name))
        with tempfile.TemporaryDirectory() as scratch:
            folder = Path(scratch)
            (folder / "message").write_bytes(self._encoded(message))
            if real.is_file():  # its timestamps spare git from reading every file of the project
                shutil.copy2(real, folder / "index")
            index = {"GIT_INDEX_FILE": str(folder / "index")}
            self._git.query("read-tree", *(("--reset", head) if head else ("--empty",)), variables=index)
            self._git.query("update-index", "-z", "--index-info", given=entries, variables=index)
            options = ("--quiet", "--cleanup=whitespace", f"--file={folder / 'message'}")
            self._git.change("commit", *options, variables=self._identity() | index)
        finishing = self.uninterrupted()
        finishing._follow_head(head, rev := finishing._text("rev-parse", "--verify", "HEAD"))
        return rev

    def can_take_back(self, rev: str) -> bool:
        return self.head() == rev and not self._text("for-each-ref", "--contains", rev, "refs/remotes")

    def move_head(self, old: str | None, new: str | None) -> None:
        """Take a commit back or make it again, whole or not at all. The files stay as they are."""
        self._set_head(old, new)
        self.uninterrupted()._follow_head(old, new)

    def _follow_head(self, old: str | None, new: str | None) -> None:
        """Update git's index, or move back: with a stale index, the next commit would revert this one."""
        paths = self.changed_between(old, new) if new else self.changed_between(None, str(old))
        try:
            with tempfile.TemporaryDirectory() as scratch:
                if paths:  # none would mean all
                    self._git.change("reset", "--quiet", *self._listed(paths, Path(scratch)))
        except GitError:
            self._set_head(new, old)
            raise

    def _set_head(self, old: str | None, new: str | None) -> None:
        self._git.change("update-ref", *(("HEAD", new) if new else ("-d", "HEAD")), old or "")

    def _git_folder(self) -> Path:
        return Path(self._text("rev-parse", "--absolute-git-dir")).resolve()

    def _unstage(self, paths: set[str], folder: Path) -> None:
        # A commit that was stopped in its last hook has been made, and its files must stay.
        if left := [path for code, path in self.status() if code == _INTENDED and path in paths]:
            self._git.change("rm", "--cached", "--force", "--quiet", *self._listed(left, folder))

    def _identity(self) -> dict[str, str]:
        """Name an author or a committer only where git knows none, and would refuse the commit."""
        unknown = [r for r in ("AUTHOR", "COMMITTER") if not self._text("var", f"GIT_{r}_IDENT", no=(128,))]
        return {f"GIT_{role}_{key}": value for role in unknown for key, value in _NOBODY.items()}

    def _encoded(self, message: str) -> bytes:
        encoding = self._text("config", "--get", "i18n.commitEncoding", no=(1,)) or "utf-8"
        try:
            return message.encode(encoding, errors="replace")
        except LookupError:
            raise GitError(f"git's i18n.commitEncoding is {encoding!r}, which is not known here") from None

    def _listed(self, paths: Iterable[str], folder: Path) -> tuple[str, str]:
        (folder / "paths").write_bytes(b"\0".join(map(os.fsencode, self._pathspecs(paths))))
        return f"--pathspec-from-file={folder / 'paths'}", "--pathspec-file-nul"

    def _blobs(self, rev: str | None, paths: Sequence[str]) -> dict[str, str]:
        wanted, blobs = set(paths), {}
        for about, name in self._entries(rev, paths):
            mode, _, blob, size = about.split()
            path, too_large = self._map.from_git(name), size.isdigit() and int(size) > MAX_FILE_BYTES
            if path and path in wanted and mode.startswith("100") and not too_large:  # no link or submodule
                blobs[path] = blob
        return blobs

    def _entries(self, rev: str | None, paths: Sequence[str]) -> list[list[str]]:
        """What `rev` says about these files and perhaps others, each with its name."""
        wanted = set(filter(self.holds, paths))
        if not rev or not wanted:
            return []
        places = self._pathspecs(wanted if len(wanted) <= _MOST_PATHS else _EVERYTHING)
        return [
            entry.split("\t", 1)
            for entry in self._fields("ls-tree", "-r", "-z", "--long", rev, "--", *places)
        ]

    def _smudged(self, path: str, blob: str) -> bytes:
        return self._git.query("cat-file", "--filters", f"--path={self._map.to_git(path)}", blob)

    def _log(self, *options: str, places: Sequence[str] = _EVERYTHING) -> str:
        head, pathspecs = self.head(), self._pathspecs(places)
        if not head or not pathspecs:
            return ""
        return os.fsdecode(self._git.query(*_LOG, "--no-merges", *options, head, "--", *pathspecs))

    def _commit_id(self, rev: str) -> str | None:
        return self._text("rev-parse", "--verify", "--quiet", f"{rev}^{{commit}}", no=(1,)) or None

    def _pathspecs(self, paths: Iterable[str]) -> list[str]:
        return list(map(_literal, self._theirs(paths)))

    def _theirs(self, paths: Iterable[str]) -> list[str]:
        return [path for path in map(self._map.to_git, paths) if path is not None]

    def _ours(self, paths: Iterable[str]) -> list[str]:
        return list(filter(None, map(self._map.from_git, paths)))

    def _fields(self, *arguments: str) -> list[str]:
        return os.fsdecode(self._git.query(*arguments)).split("\0")[:-1]

    def _text(self, *arguments: str, no: Sequence[int] = ()) -> str:
        return os.fsdecode(self._git.query(*arguments, no=no)).strip()


def _literal(path: str) -> str:
    """Mark each path as literal, because hooks would inherit the option that does so for all."""
    return f":(literal){path}" if path else "."


def repositories(workspace: Workspace, stop: threading.Event) -> list[Repository]:
    """List the repository of memory/ first, and then the workspace's own if that is another one."""
    memory = workspace.config.memory_dir
    around = _work_tree(workspace.root, stop)
    if _is_link(memory):
        target = follow_memory_link(workspace)
        inner = _work_tree(target, stop) if target else None
    elif os.path.lexists(memory / ".git"):
        inner = _work_tree(memory, stop)
    else:
        inner = around and (around[0], around[1] + MEMORY)
    found = []
    for top in dict.fromkeys(tree[0] for tree in (inner, around) if tree):
        prefixes = (tree[1] if tree and tree[0] == top else None for tree in (inner, around))
        found.append(Repository(Git(top, stop), PathMap(*prefixes)))
    if not found:
        raise GitError(f"{workspace.root} is not in a git repository; run `git init` there")
    return found


def follow_memory_link(workspace: Workspace) -> Path | None:
    """Return the folder that the link memory/ leads to, or None to keep git out of it."""
    target = Path(os.path.realpath(workspace.config.memory_dir))
    return target if os.path.isdir(target) and not workspace.boundary.blocked("memory") else None


def _is_link(folder: Path) -> bool:
    """Unlike `is_symlink`, this also recognises a junction on Windows."""
    return folder.is_symlink() or Path(os.path.realpath(folder)) != Path(
        os.path.realpath(folder.parent), folder.name
    )


def _work_tree(folder: Path, stop: threading.Event) -> tuple[Path, str] | None:
    """Return the top of the work tree that holds `folder`, and the folder's prefix in it."""
    real = Path(os.path.realpath(folder))
    question = ("rev-parse", "--is-inside-work-tree", "--show-cdup", "--show-prefix")
    try:
        answer = os.fsdecode(Git(real, stop).query(*question, variables={"LC_ALL": "C"}))
    except GitFailedError as error:
        if "not a git repository (or any" in str(error):
            return None
        raise  # such as another user's repository, where git says what to do
    if not answer.startswith("true\n"):
        return None
    _, up, prefix = answer.removesuffix("\n").split("\n", 2)
    return Path(os.path.normpath(real / up)), prefix
