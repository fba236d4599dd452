"""One conversation in each format, with all that must not be stored marked as JUNK."""

import json

TIME, EPOCH = "2025-03-04T09:30:00Z", 1741080600
SAID = [
    "User: Which cache do we use?",
    "Assistant: Valkey, since März.",
    "User: Thanks.",
    "Assistant: Welcome.",
]
ASKED, ANSWER, THANKS, WELCOME = (line.partition(": ")[2] for line in SAID)


def text(words, kind="text"):
    return {"type": kind, "text": words}


def claude(role, content, **more):
    record = {"type": role, "uuid": "u", "sessionId": "s1", "cwd": "/p", "timestamp": TIME}
    return record | {"message": {"role": role, "content": content}} | more


def codex(kind, envelope="event_msg", **payload):
    return {"timestamp": TIME, "type": envelope, "payload": {"type": kind, **payload}}


def item(kind, words, **more):
    return codex("item_completed", item={"type": kind, "content": [text(words, "Text")], **more})


def gemini(name, kind, content, **more):
    return {"id": name, "timestamp": TIME, "type": kind, "content": content, **more}


def node(parent, role, *parts, kind="text", **more):
    content = {"content_type": kind, "parts": list(parts)}
    return {
        "parent": parent,
        "message": {"author": {"role": role}, "create_time": None, "content": content, **more},
    }


def web(name, parent, sender, words, **more):
    return {
        "uuid": name,
        "parent_message_uuid": parent,
        "sender": sender,
        "text": words,
        "created_at": TIME,
        **more,
    }


CODEX_HEADER = {
    "timestamp": TIME,
    "type": "session_meta",
    "payload": {"id": "s1", "cwd": "/p", "source": "cli"},
}
GEMINI_HEADER = {"sessionId": "s1", "startTime": TIME, "kind": "main"}

LINES = {
    "claude": [
        {"type": "summary", "summary": "JUNK"},
        claude("user", "JUNK caveat", isMeta=True),
        claude("user", "<command-name>/JUNK</command-name>\n<command-args>JUNK</command-args>"),
        claude("user", "<local-command-stdout>JUNK</local-command-stdout>"),
        claude("user", [text("<ide_opened_file>JUNK</ide_opened_file>"), text(ASKED)]),
        claude("assistant", [{"type": "thinking", "thinking": "JUNK"}, text("JUNK, let me look.")]),
        claude("assistant", [{"type": "tool_use", "input": {"text": "JUNK"}}]),
        claude(
            "user",
            [{"type": "tool_result", "content": "JUNK"}, text("<system-reminder>JUNK</system-reminder>")],
        ),
        claude("user", "JUNK for a helper", isSidechain=True),
        claude("assistant", [text(ANSWER)]),
        claude("assistant", [text("JUNK from a helper")], isSidechain=True),
        claude("assistant", [text("JUNK overloaded")], isApiErrorMessage=True),
        claude("user", "JUNK so far", isCompactSummary=True),
        claude("user", "JUNK has ended", origin={"kind": "task-notification"}),
        claude("user", [text("[Request interrupted by user for tool use]")]),
        claude("assistant", [text("JUNK, one moment.")]),
        {
            "type": "attachment",
            "attachment": {"type": "queued_command", "commandMode": "prompt", "prompt": THANKS},
        },
        claude("assistant", [text(WELCOME)]),
    ],
    "codex": [
        CODEX_HEADER,
        codex("message", "response_item", role="user", content=[text("JUNK instructions", "input_text")]),
        item("UserMessage", f"# Context from my IDE\nJUNK\n## My request for Codex:\n{ASKED}"),
        item("AgentMessage", ANSWER, phase="final_answer"),
        item("AgentMessage", "JUNK", phase="commentary"),
        codex("task_complete", last_agent_message=None),
        codex("summary", "compacted", message="JUNK"),
        item("UserMessage", THANKS),
        codex("user_message", message=THANKS),
        codex("agent_message", message="JUNK remark"),
        codex("task_complete", last_agent_message=WELCOME),
    ],
    "codex 0.20": [
        {"id": "s1", "timestamp": TIME, "instructions": "JUNK"},
        {"record_type": "state"},
        {
            "type": "message",
            "role": "user",
            "content": [text("<environment_context>JUNK</environment_context>")],
        },
        *(
            {"type": "message", "role": role.lower(), "content": [text(words, "input_text")]}
            for role, words in (line.split(": ") for line in SAID)
        ),
        {"type": "function_call_output", "output": "JUNK"},
    ],
    "gemini": [
        GEMINI_HEADER,
        gemini("0", "user", "JUNK replaced"),
        {"$set": {"messages": [gemini("a", "user", [{"text": "<session_context>JUNK</session_context>"}])]}},
        gemini("b", "user", [{"text": f"<hook_context>JUNK</hook_context>\n{ASKED}"}]),
        gemini("c", "gemini", "JUNK remark", toolCalls=[{"result": "JUNK"}]),
        gemini("d", "user", [{"functionResponse": {"response": {"output": "JUNK"}}}]),
        gemini("e", "gemini", "JUNK draft"),
        gemini("e", "gemini", ANSWER, thoughts=[{"description": "JUNK"}]),
        gemini("f", "user", "JUNK undone"),
        gemini("g", "gemini", "JUNK undone"),
        {"$rewindTo": "f"},
        gemini("h", "user", "JUNK: <state_snapshot>JUNK</state_snapshot>"),
        {"$patch": {"removeIds": ["a", "b", "c", "d", "e"]}},
        gemini("i", "user", f"{THANKS}\n--- Content from referenced files ---\nJUNK"),
        gemini("j", "gemini", "JUNK"),
        gemini("k", "user", "JUNK removed"),
        gemini("l", "info", "JUNK"),
        {"$patch": {"updates": [{"id": "j", "content": WELCOME}], "removeIds": ["k"]}},
    ],
    "cursor": [
        {"role": role, "message": {"content": [text(words), {"type": "tool_use", "text": "JUNK"}]}}
        for role, words in [
            ("user", f"<attached_files>JUNK</attached_files><user_query>\n{ASKED}\n</user_query>"),
            ("assistant", "JUNK remark"),
            ("assistant", ANSWER),
            ("user", f"<user_query>{THANKS}</user_query>"),
            ("assistant", WELCOME),
        ]
    ],
    "messages": [
        {"type": "session", "id": "s1"},
        *(
            {"type": "message", "timestamp": TIME, "message": {"role": role, "content": [text(words)]}}
            for role, words in [
                ("system", "JUNK"),
                ("user", f"{ASKED} <private>JUNK</private><memory>\nStored notes JUNK\n</memory>"),
                ("toolResult", "JUNK"),
                ("assistant", ANSWER),
                ("compactionSummary", "JUNK"),
                ("user", f"{THANKS}<system-reminder>JUNK</system-reminder>"),
                ("assistant", WELCOME),
            ]
        ),
    ],
}
DOCUMENTS = {
    "gemini old": GEMINI_HEADER
    | {
        "messages": [
            gemini(f"m{n}", "gemini" if n % 2 else "user", line.split(": ")[1]) for n, line in enumerate(SAID)
        ]
    },
    "chatgpt": [
        {
            "id": "s1",
            "create_time": EPOCH + 0.5,
            "current_node": "h",
            "mapping": {
                "root": {"parent": None, "message": None},
                "a": node("root", "user", "JUNK", metadata={"is_visually_hidden_from_conversation": True}),
                "b": node("a", "user", {"asset_pointer": "JUNK"}, ASKED, kind="multimodal_text"),
                "c": node("b", "assistant", "JUNK", recipient="web"),
                "d": node("c", "tool", "JUNK"),
                "e": node("d", "assistant", ANSWER),
                "f": node("e", "assistant", "JUNK", kind="thoughts"),
                "g": node("f", "user", THANKS),
                "h": node("g", "assistant", WELCOME),
                "x": node("f", "user", "JUNK before the edit"),
                "y": node("x", "assistant", "JUNK"),
            },
        }
    ],
    "claude-ai": [
        {
            "uuid": "s1",
            "chat_messages": [
                web("a", "root", "human", ASKED, attachments=[{"extracted_content": "JUNK"}]),
                web(
                    "b",
                    "a",
                    "assistant",
                    "JUNK",
                    content=[{"type": "thinking", "thinking": "JUNK"}, text(ANSWER)],
                ),
                web("x", "b", "human", "JUNK before the edit"),
                web("c", "b", "human", THANKS, content=[]),
                web("d", "c", "assistant", WELCOME),
            ],
        }
    ],
}
MEM0 = {
    "count": 3,
    "results": [
        {
            "id": "1",
            "memory": "Likes tea.",
            "created_at": TIME,
            "user_id": "an",
            "metadata": {"n": 1},
            "run_id": "r",
        },
        {"id": "2", "memory": "The cache is Valkey.", "created_at": TIME, "metadata": None, "user_id": None},
        {"id": "3", "memory": "Nobody's.", "created_at": TIME, "user_id": " "},
    ],
}


def as_lines(records):
    return "".join(f"{json.dumps(record, ensure_ascii=False)}\n" for record in records)


SAMPLES = {name: as_lines(records) for name, records in LINES.items()}
SAMPLES |= {name: json.dumps(value, indent=1, ensure_ascii=False) for name, value in DOCUMENTS.items()}
