"""Validate what a caller asks to store or proposes, and redact its secrets."""

from __future__ import annotations

import datetime as dt
import hashlib
import logging
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from memweave.config import MemoryConfig
from memweave.core import paths, validation
from memweave.core.filters import Filters, ScopeArguments, checked_name, make_filters, omits_user
from memweave.core.records import Changes, RememberArguments
from memweave.core.validation import MAX_MEMORY_CHARS
from memweave.exceptions import ConfigError
from memweave.markdown.entry import TYPE, Entry
from memweave.markdown.frontmatter import write_front_matter
from memweave.markdown.mark import END_OF_DAY, FIELDS, read_moment, with_values
from memweave.markdown.note import Owner, short_id
from memweave.text.redaction import SecretFilter
from memweave.types import DEFAULT_TYPE, EPISODIC, Memory
from memweave.workspace.citations import cite, path_globs
from memweave.workspace.transaction import ChangeSet, FileEdit
from memweave.workspace.workspace import Workspace

log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class Exported:
    """What a line of an export has besides the arguments of `remember`."""

    kind: str
    entry: Entry  # with its type, box and strike, and the fields that its mark had
    opening: Sequence[str]  # of its file, if that is new


@dataclass(frozen=True, slots=True)
class Request:
    text: str
    filters: Filters  # the caller's
    owner: Owner
    at: dt.datetime
    values: Mapping[str, Any]  # by the keys of a mark
    file: str | None
    replaces: str | None
    redacted: tuple[str, ...]
    id: str = field(default_factory=lambda: short_id(os.urandom(8)))
    exported: Exported | None = None
    omits_user: bool = False  # it names no user, and does not say that none is meant
    is_keyed: bool = False  # its id comes from an idempotency key, and so is the same in a retry
    is_turn: bool = False  # said in a conversation, where the same words may well be said again

    @property
    def type(self) -> str:
        return self.filters.type or DEFAULT_TYPE

    def place(self) -> tuple[str, list[str]]:
        """Return the file to write to, and the lines to start it with if it is new."""
        if self.file:
            return self.file, list(self.exported.opening if self.exported else ())
        if self.type == EPISODIC:
            return paths.daily_file(self.at.date()), [f"# {self.at.date()}", ""]
        return paths.facts_file(*self.owner), scope_opening(self.owner)

    def draft_in(self, edit: ChangeSet) -> FileEdit:
        """A file that the caller named is not swapped for another branch's."""
        meant, opening = self.place()
        path = edit.privacy.place(meant, self.owner)
        if paths.usual_path(path) != paths.usual_path(meant):  # a shared file's lines, in the owner's own
            opening = [*scope_opening(self.owner), *opening]
        return (edit.findable if self.file else edit.appendable)(path, opening)

    def entry(self) -> Entry:
        user, agent = self.owner
        scope = {"user": user, "agent": agent, "ns": self.filters.namespace}
        values = {"author": None if agent else self.filters.agent, **self.values}
        fields = with_values({}, id=self.id, at=self.at, **scope, **values)
        if paths.is_chat_file(self.file or ""):  # several sessions may end within a minute
            fields["at"] = self.at.isoformat(timespec="seconds")
        return Entry(self.text, "" if self.type == DEFAULT_TYPE else self.type, fields=fields)


def make_request(
    workspace: Workspace, text: str, arguments: RememberArguments, *, quiet: bool = False
) -> Request:
    """Validate `remember`'s arguments. This reads the disk, so call it in a thread."""
    validation.known_names("remember", arguments, RememberArguments.__annotations__)
    config = workspace.config
    given: Callable[..., Any] = arguments.get
    now, secrets = config.now(), SecretFilter(config.secrets)
    filters = make_filters(
        now, **{key: given(key) for key in ScopeArguments.__annotations__ if key in arguments}
    )
    if filters.type and not (TYPE.fullmatch(filters.type) and filters.type != "x"):
        raise ConfigError(f"type must be a word such as decision or episodic, not {filters.type!r}")
    at = _moment("at", given("at"), config, dt.time.min) or now
    values = changed_values(arguments, config, secrets)
    check_author(values, filters)
    values |= {"src": _remark("origin", given("origin"), secrets), "pending": bool(given("pending"))}
    text = checked_text(text, secrets)
    file, owner = given("file"), (filters.user, None if given("shared") else filters.agent)
    key = checked_name("idempotency_key", given("idempotency_key"))
    seed = hashlib.sha256(ascii([owner, filters.namespace, key]).encode()).digest() if key else os.urandom(8)
    return Request(
        id=short_id(seed),
        is_keyed=bool(key),
        text=text,
        filters=filters,
        owner=owner,
        at=at,
        values=values,
        file=None if file is None else workspace.writable_path(file),
        replaces=given("replaces"),
        redacted=tuple(secrets.found) if quiet else announce(secrets),
        omits_user=omits_user(filters, bool(given("shared")), config.require_user),
    )


def changed_values(changes: Changes, config: MemoryConfig, secrets: SecretFilter) -> dict[str, Any]:
    """Validate the values that were given, and return them under the keys of a mark."""
    given: Mapping[str, Any] = changes
    values, ttl, cited = {}, changes.get("ttl"), changes.get("cite")
    for key, known in FIELDS.items():
        if known.check and known.attribute and given.get(known.attribute) is not None:
            values[key] = given[known.attribute]
            known.check(known.attribute, values[key])
    expires = _moment("expires", changes.get("expires"), config, END_OF_DAY)
    if ttl is not None and expires:
        raise ConfigError("give ttl or expires, not both")
    if ttl is not None and not validation.is_never(ttl):
        end = config.now() + validation.as_duration("ttl", ttl)
        expires = end + dt.timedelta(microseconds=-end.microsecond % 1_000_000)  # never early
    values |= {
        "expires": expires,
        "metadata": secrets.clean(validation.as_metadata(changes.get("metadata"))) or None,
        "why": _remark("reason", changes.get("reason"), secrets),
        "cite": None if cited is None else cite(Path(config.workspace_dir), cited),
        "paths": None
        if (globs := changes.get("paths")) is None
        else path_globs(Path(config.workspace_dir), globs),
    }
    cleared = {"expires": None} if validation.is_never(ttl) else {}
    return {key: value for key, value in values.items() if value is not None} | cleared


def check_author(values: Mapping[str, Any], filters: Filters) -> None:
    """The author of a shared line may change it, so an agent must not sign with another's name."""
    if filters.agent and values.get("author", filters.agent) != filters.agent:
        raise ConfigError(f"the agent {filters.agent} signs with its own name; leave out author")


def checked_text(text: Any, secrets: SecretFilter) -> str:
    validation.nonempty_text("the memory", text)
    if len(text) > MAX_MEMORY_CHARS:
        raise ConfigError(f"the memory has {len(text):,} characters; the limit is {MAX_MEMORY_CHARS:,}")
    return str(secrets.clean(text.replace("\r\n", "\n").strip()))


def announce(secrets: SecretFilter) -> tuple[str, ...]:
    if secrets.found:
        log.warning("redacted before storing: %s", ", ".join(secrets.found))
    return tuple(secrets.found)


def scope_opening(owner: Owner) -> list[str]:
    """Return the front matter of a private file. It makes lines that are typed into the file private too."""
    named = {key: name for key, name in zip(("user", "agent"), owner, strict=True) if name}
    return write_front_matter(named) if named else []


def _remark(name: str, text: Any, secrets: SecretFilter) -> str | None:
    validation.require(isinstance(text, str | None), name, "a string", text)
    return secrets.clean(validation.as_json(name, text.strip())) or None if text else None


def _moment(name: str, value: Any, config: MemoryConfig, time_of_day: dt.time) -> dt.datetime | None:
    if value is None:
        return None
    try:
        return read_moment(
            value.isoformat() if isinstance(value, dt.date) else value, config.zone(), time_of_day
        )
    except (TypeError, ValueError, OverflowError, OSError):
        raise ConfigError(
            f"{name} must be a date or a time such as 2026-04-10T09:30, not {value!r}"
        ) from None


def carried(memory: Memory) -> dict[str, Any]:
    """The values that an approved revision gives to its memory, by the keys of a mark."""
    values = {"importance": memory.importance, "pinned": memory.pinned, "expires": memory.expires}
    return values | {"metadata": memory.metadata, "cite": memory.cite, "paths": memory.paths}


def inherited_pin(old: Memory) -> dict[str, Any]:
    """A replacement's pin names the memory that it came from, so that it can go back with that one."""
    return {"pinned": old.pinned and old.id}


def about(request: Request, target: Memory, op: str, values: Mapping[str, Any] = {}) -> Request:
    """Make `request` a proposal that stands in its target's scope, where those who decide will see it."""
    if target.status != "active":
        raise ConfigError(f"{target.id} is {target.status}, so no change to it can be proposed")
    caller: Filters = request.filters
    filters = replace(caller, type=caller.type or target.type, namespace=target.namespace)
    proposal = {"pending": True, "op": op, "of": f"{target.id}.{target.rev}"}
    merged = {**values, **request.values, **proposal}
    return replace(request, filters=filters, owner=(target.user, target.agent), values=merged, replaces=None)
