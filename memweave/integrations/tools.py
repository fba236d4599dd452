"""The memory as tools for a model, with a fixed scope and bounded results."""

from __future__ import annotations

import datetime as dt
import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, Literal, TypeVar

from pydantic import ValidationError

from memweave.api.memweave import MemWeave
from memweave.core import validation
from memweave.core.filters import Project, checked_name, is_chat
from memweave.core.request_context import collected_caveats
from memweave.exceptions import ConfigError, ScopeError
from memweave.integrations.tool_schemas import TOOLS, ToolSpec
from memweave.search.query import read_question
from memweave.search.searcher import snippet
from memweave.transcripts.turns import each_turn_once
from memweave.types import (
    DEFAULT_TYPE,
    EPISODIC,
    AgentExchange,
    AgentSession,
    Conflict,
    HookAddition,
    Memory,
    Resolution,
    SearchResult,
    to_json,
)

_MOST_CHARS = 20_000  # of the notes' text in one result
_MEMORY_CHARS, _QUESTION_CHARS, _MOST_FILES = 1500, 120, 10
_BRIEF_CHARS, _TURN_CHARS = 1200, 360
_ANSWERING_SCORE, _WEAK_SCORE = 0.7, 0.5
_SHOWN = (
    "id",
    "path",
    "start_line",
    "end_line",
    "type",
    "date",
    "user",
    "agent",
    "namespace",
    "via",
    "stale",
)
_FAULTS = {
    "missing": "'{name}' is a required argument",
    "string_too_long": "{name}: longer than {max_length:,} characters",
}

Result = dict[str, Any]
T = TypeVar("T")


class MemoryTools:
    """Function-calling tools for one memory.

    If `user` or `agent` is given, every call acts as them and cannot name another. Otherwise each call
    names its own scope. With `author`, what it writes is shared and signed with that name. `read_only`
    leaves out the tools that write, and with `pending` all that they write waits for approval.
    """

    def __init__(
        self,
        memory: MemWeave,
        *,
        user: str | None = None,
        agent: str | None = None,
        namespace: str | None = None,
        read_only: bool = False,
        author: str | None = None,
        pending: bool = False,
    ) -> None:
        if author and agent:
            raise ConfigError("give author, for shared memory, or agent, for private memory; not both")
        self._memory, self._waits = memory, pending
        self._signature: dict[str, Any] = {"via": "agent", "author": checked_name("author", author)}
        named = {"user": user, "agent": agent, "namespace": namespace}
        scope = {key: checked_name(key, name) for key, name in named.items()}
        scope |= {"namespace": namespace} if isinstance(namespace, Project) else {}
        fixed = ["user", "agent"] * bool(user or agent or author) + ["namespace"] * bool(namespace)
        self._fixed = {key: scope[key] for key in fixed}
        self._originals = {spec.name: spec for spec in TOOLS if not (read_only and spec.writes)}
        self.specs = {
            name: replace(spec, arguments={k: v for k, v in spec.arguments.items() if k not in self._fixed})
            for name, spec in self._originals.items()
        }

    def schemas(self, style: Literal["openai", "anthropic"] = "openai") -> list[dict[str, Any]]:
        """Return the tool definitions for the `tools` argument of OpenAI's chat API or Anthropic's messages
        API.
        """
        validation.require(style in ("openai", "anthropic"), "style", "openai or anthropic", style)
        key = "parameters" if style == "openai" else "input_schema"
        plain = [
            {"name": s.name, "description": s.description, key: s.parameters} for s in self.specs.values()
        ]
        shaped = [{"type": "function", "function": tool} for tool in plain] if style == "openai" else plain
        return list(to_json(shaped))  # a copy, which the caller may change

    async def call(self, name: str, arguments: Mapping[str, Any] | str | None = None) -> Result:
        """Run the tool `name`. `arguments` is a mapping, or the JSON text that the model sent.

        Raises a `MemWeaveError` whose message can be passed back to the model.
        """
        if name not in self.specs:
            raise ConfigError(f"there is no tool {name[:70]!r}; there are {', '.join(self.specs)}")
        values = self._checked(self.specs[name], arguments)
        values |= {key: fixed for key, fixed in self._fixed.items() if key in self._originals[name].arguments}
        if isinstance(project := self._fixed.get("namespace"), Project):
            values["namespace"] = project  # also where a tool takes none, since it hides other projects
        if self._waits and self.specs[name].writes:
            values["pending"] = True
        is_unsaid = "shared" in self.specs[name].arguments and self._memory.config.require_user is None
        if self._signature["author"] and is_unsaid:
            values["shared"] = True
        with collected_caveats() as caveats:
            result: Result = await getattr(self, name.removeprefix("memory"))(**values)
        return result | {"warnings": caveats} if caveats else result

    def _checked(self, spec: ToolSpec, arguments: Mapping[str, Any] | str | None) -> dict[str, Any]:
        try:
            given = json.loads(arguments or "{}") if isinstance(arguments, str) else arguments or {}
        except (ValueError, RecursionError) as error:
            raise ConfigError(f"the arguments of {spec.name} are not valid JSON: {error}") from None
        validation.require(isinstance(given, Mapping), "the arguments", "an object", given)
        # Models and forms fill the arguments that they do not need with null or an empty text.
        values = {
            key: value
            for key, value in given.items()
            if value is not None and (value != "" or key in spec.required)
        }
        for key, fixed in self._fixed.items():
            if values.pop(key, fixed) != fixed:
                raise ScopeError(f"{key} cannot be chosen: the scope of these tools is fixed")
        validation.known_names(spec.name, values, spec.arguments)
        try:
            return {key: value for key, value in spec.model.model_validate(values) if key in values}
        except ValidationError as error:
            fault = error.errors()[0]
            wording = _FAULTS.get(fault["type"], "{name}: {msg}")
            raise ConfigError(
                wording.format(name=fault["loc"][0], msg=fault["msg"], **fault.get("ctx", {}))
            ) from None

    async def _search(self, query: str, **options: Any) -> Result:
        validation.nonempty_text("query", query)
        hits = await self._memory.search(query, **options)
        if "max_results" in options:
            return _bounded("results", each_turn_once(hits), self._hit)
        # Unless it asks for more, a model gets few and short hits, and none that are weak beside an answer.
        least = _WEAK_SCORE if hits and hits[0].score >= _ANSWERING_SCORE else 0
        strong = [hit for hit in each_turn_once(hits) if hit.score >= least]
        return _bounded("results", [_brief(hit, query) for hit in strong], self._hit, _BRIEF_CHARS)

    async def _get(self, path: str, **options: Any) -> Result:
        found = await self._memory.get(path, **options)
        text, end = found.text, found.end_line
        if len(text) > _MOST_CHARS:
            whole_lines = text[:_MOST_CHARS].rpartition("\n")[0]
            text = whole_lines or _clipped(text.partition("\n")[0], _MOST_CHARS)
            end = found.start_line + text.count("\n")
        more = {"next_line": end + 1} if end < found.end_line else {}
        return {"path": found.path, "start_line": found.start_line, "end_line": end, "text": text, **more}

    async def _context(self, query: str | None = None, **options: Any) -> Result:
        return {"context": await self._memory.context(query, **options)}

    async def _sessions(self, **options: Any) -> Result:
        found = await self._memory.sessions(**options)
        if "id" not in options:
            return _bounded("sessions", found, _session)
        [session] = found
        exchanges = _bounded("exchanges", session.exchanges[::-1], _exchange)  # the end matters most
        exchanges["exchanges"].reverse()
        return {"sessions": [_session(session) | exchanges | {"added": list(map(_addition, session.added))}]}

    async def _remember(self, text: str, **options: Any) -> Result:
        validation.nonempty_text("text", text)
        memory = await self._memory.remember(text, **options | self._signature)
        return _memory(memory) | {
            "duplicate": memory.duplicate,
            "related": list(map(_memory, memory.related)),
        }

    async def _update(self, id: str, text: str, **options: Any) -> Result:
        validation.nonempty_text("text", text)
        return _memory(await self._memory.update(id, text, **options | self._signature))

    async def _forget(self, id: str, **options: Any) -> Result:
        return _memory(await self._memory.forget(id, **options))

    async def _conflicts(self, **options: Any) -> Result:
        return _bounded("conflicts", await self._memory.conflicts(**options), _conflict)

    async def _resolve(self, **options: Any) -> Result:
        done = await self._memory.resolve(**options)
        return (
            _pair(done) | {"replace": done.replace} | ({"proposal": done.proposal} if done.proposal else {})
        )

    def _hit(self, hit: SearchResult) -> Result:
        shown: Result = {"snippet": hit.snippet[:_MEMORY_CHARS], "score": round(hit.score, 2)}
        shown |= _fields(hit, *_SHOWN, "heading", "replaced_by")
        for name, evident in (
            ("type", EPISODIC if is_chat(hit) else DEFAULT_TYPE),
            ("heading", str(hit.date)),
        ):
            if shown.get(name) == evident:
                del shown[name]
        shown |= {"status": hit.status} if hit.status != "active" else {}
        shown |= {"later": list(map(self._hit, hit.later))} if hit.later else {}
        shown |= {"question": _clipped(hit.question.snippet, _QUESTION_CHARS)} if hit.question else {}
        shown |= {"answer": hit.answer.snippet} if hit.answer else {}
        is_own = hit.workspace == str(self._memory.config.workspace_dir)
        return shown if is_own else shown | {"workspace": hit.workspace}


def _bounded(name: str, found: Sequence[T], show: Callable[[T], Result], room: int = _MOST_CHARS) -> Result:
    """Show items until the result is full, and say how many were left out."""
    shown = []
    for item in found:
        if room <= 0:
            break
        shown.append(show(item))
        room -= len(json.dumps(shown[-1], ensure_ascii=False))
    return {name: shown} | ({"left_out": left} if (left := len(found) - len(shown)) else {})


def _brief(hit: SearchResult, query: str) -> SearchResult:
    """Turns of a chat are long and seldom all to the point, so each is cut around the query's words."""
    if not is_chat(hit):
        return hit
    speaker, _, said = hit.snippet.removeprefix(f"- [{EPISODIC}] ").partition(": ")
    most = _TURN_CHARS // 2 if hit.answer else _TURN_CHARS
    text = snippet(" ".join(said.split()), read_question(query, dt.date.today()), most)
    return replace(hit, snippet=f"{speaker}: {text}", answer=hit.answer and _brief(hit.answer, query))


def _session(session: AgentSession) -> Result:
    files = {"files": list(session.files[:_MOST_FILES])} if session.files else {}
    return _fields(session, "id", "start", "agent", "branch", "goal", "outcome") | files


def _exchange(exchange: AgentExchange) -> Result:
    return _fields(exchange, "at", "prompt", "refusals", "failed", "files", "answer")


def _addition(added: HookAddition) -> Result:
    shown = {"memories": [_clipped(memory.text, _QUESTION_CHARS) for memory in added.memories]}
    return _fields(added, "at", "event", "reminder") | (shown if added.memories else {})


def _conflict(conflict: Conflict) -> Result:
    return _pair(conflict) | {"likeness": round(conflict.likeness, 3)}


def _pair(pair: Conflict | Resolution) -> Result:
    return {"old": _memory(pair.old), "new": _memory(pair.new)}


def _memory(memory: Memory) -> Result:
    shown = _fields(memory, *_SHOWN, "status", "pinned", "paths", "expires", "redacted", "replaced_by")
    return {"text": _clipped(memory.text, _MEMORY_CHARS), **shown} | (
        {} if memory.indexed else {"indexed": False}
    )


def _fields(value: object, *names: str) -> Result:
    """Pick these fields as JSON. Empty ones are left out to save the model's tokens."""
    return {name: to_json(field) for name in names if (field := getattr(value, name))}


def _clipped(text: str, most: int) -> str:
    return text if len(text) <= most else f"{text[:most]}…"
