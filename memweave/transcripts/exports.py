"""Read the exports of ChatGPT, Claude.ai and Mem0, and messages in OpenAI's or Anthropic's format."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from typing import Any

from memweave.transcripts.agent_logs import is_aside
from memweave.transcripts.base import ABANDONED, ASSISTANT, FACT, INJECTED, USER, Log, Message, dig, text_of

JsonObject = Mapping[str, Any]

MANIFEST = "lists of links, which are not the export itself"

_MARKER = re.compile(
    '( ?)\ue200(?:entity\ue202\\["[^"]*", ?"([^"]*)")?[^\ue200\ue201]{0,5000}\ue201|[\ue200-\ue20f]'
)
_SENDERS = {"human": USER, "assistant": ASSISTANT}

_MESSAGES_ROLES = {"human": "user", "ai": "assistant", "model": "assistant"}
_SILENT = re.compile(
    r"system|developer|custom|bashexecution|(?:tool|function)[-_]?(?:result|call|response|use)?|.*summary"
)
_TIMES = ("timestamp", "created_at", "time", "date")


def is_chatgpt(record: JsonObject) -> bool:
    return isinstance(record.get("mapping"), Mapping)


def read_chatgpt(log: Log) -> Iterator[Message]:
    for record in filter(is_chatgpt, log):
        log.enter(
            record.get("id") or record.get("conversation_id") or f"#{log.number}", record.get("create_time")
        )
        for node in _branch(log, record["mapping"], dig(record, str, "current_node"), "parent"):
            message = dig(node, dict, "message")
            role = dig(message, str, "author", "role")
            if (
                role in (USER, ASSISTANT)
                and dig(message, str, "recipient") in ("", "all")
                and dig(message, str, "content", "content_type") in ("text", "multimodal_text")
                and not dig(message, bool, "metadata", "is_visually_hidden_from_conversation")
            ):
                parts = map(_chatgpt_part, dig(message, list, "content", "parts"))
                yield log.said(role, list(parts), message.get("create_time"))
            elif message:
                log.skipped[INJECTED] += 1


def _chatgpt_part(part: Any) -> str:
    is_voice = dig(part, str, "content_type") == "audio_transcription"
    return without_markers(part if isinstance(part, str) else dig(part, str, "text") if is_voice else "")


def without_markers(text: str) -> str:
    """ChatGPT marks citations and widgets with private characters. Only an entity's holds a word."""
    return _MARKER.sub(lambda found: f"{found[1]}{found[2]}" if found[2] else "", text)


def is_manifest(record: JsonObject) -> bool:
    """Claude.ai sends a list of the export's archives in place of the export."""
    files = (file for value in record.values() if isinstance(value, list) for file in value[:1])
    links = (file if isinstance(file, Mapping) else {"url": file} for file in files)
    return any(
        "url" in key.lower() and str(value).startswith("https://")
        for link in links
        for key, value in link.items()
    )


def is_claude_ai(record: JsonObject) -> bool:
    return isinstance(record.get("chat_messages"), list)


def read_claude_ai(log: Log) -> Iterator[Message]:
    for record in filter(is_claude_ai, log):
        log.enter(record.get("uuid") or f"#{log.number}", record.get("created_at"))
        messages = record["chat_messages"]
        by_id = {dig(message, str, "uuid"): message for message in messages}
        if by_id.keys() & {dig(message, str, "parent_message_uuid") for message in messages} - {""}:
            messages = _branch(
                log, by_id, dig(record, str, "current_leaf_message_uuid"), "parent_message_uuid"
            )
        for message in messages:
            if role := _SENDERS.get(dig(message, str, "sender")):
                # The flat text also holds thinking and placeholders for tools.
                content = dig(message, list, "content") or message.get("text")
                yield log.said(role, text_of(content), message.get("created_at"))


def is_mem0(record: JsonObject) -> bool:
    return isinstance(record.get("memory"), str)


def read_mem0(log: Log) -> Iterator[Message]:
    for record in filter(is_mem0, log):
        run = {"run_id": record["run_id"]} if record.get("run_id") else {}
        scope = {key: str(name) for key in ("user", "agent") if (name := record.get(f"{key}_id")) is not None}
        if run and not scope:  # Mem0 shows it to that run alone
            scope = {"user": f"run:{record['run_id']}"}
        categories = {"categories": listed} if (listed := dig(record, list, "categories")) else {}
        metadata = categories | dig(record, dict, "metadata") | run
        said = log.said(FACT, record["memory"], record.get("created_at") or record.get("updated_at"))
        yield said._replace(
            conversation=f"mem0:{record.get('id') or f'{log.conversation}-{log.number}'}",
            arguments=scope | {"metadata": metadata, "expires": record.get("expiration_date") or None},
        )


def _branch(log: Log, nodes: Mapping[str, Any], last: str, parent_key: str) -> list[Any]:
    """The nodes from the first to `last`, or to the one that was added last if there is no such node."""
    name, chain = last if last in nodes else next(reversed(list(nodes)), ""), {}
    while name in nodes and name not in chain:
        chain[name] = nodes[name]
        name = dig(nodes[name], str, parent_key)
    log.skipped[ABANDONED] += len(nodes) - len(chain)
    return list(chain.values())[::-1]


def unwrapped(record: Mapping[str, Any]) -> dict[str, Any]:
    """A message's fields together with those of the record around it, if it has one."""
    inner = record.get("message")
    return {**record, **inner} if isinstance(inner, Mapping) else dict(record)


def role_of(message: Mapping[str, Any]) -> str | None:
    """The speaker's role, or None for a system prompt, a tool and anything else that nobody said."""
    role = (dig(message, str, "role") or dig(message, str, "type")).lower()
    is_said = (
        (message.get("role") or role in _MESSAGES_ROLES)
        and not _SILENT.fullmatch(role)
        and not is_aside(message)
    )
    return _MESSAGES_ROLES.get(role, role) or None if is_said else None


def time_of(message: Mapping[str, Any]) -> Any:
    return next((message[key] for key in _TIMES if message.get(key)), None)


def is_messages(record: Mapping[str, Any]) -> bool:
    listed = [m for m in dig(record, list, "messages") if isinstance(m, Mapping)] or [record]
    return any("content" in message and role_of(message) for message in map(unwrapped, listed))


def read_messages(log: Log) -> Iterator[Message]:
    name = log.conversation
    for record in log:
        if listed := dig(record, list, "messages"):
            log.enter(record.get("id") or f"{name}#{log.number}", time_of(record))
        for message in (unwrapped(m) for m in listed or [record] if isinstance(m, Mapping)):
            role = role_of(message)
            if role and (said := log.said(role, message.get("content"), time_of(message))).text:
                yield said
            else:
                log.skipped[INJECTED] += 1
