import json

import pytest

from tests.servers import scripted_server


def completion(content=None, arguments=None):
    call = {"id": "1", "type": "function", "function": {"name": "f", "arguments": json.dumps(arguments)}}
    message = {"role": "assistant", "content": content, "tool_calls": None if arguments is None else [call]}
    return 200, {"choices": [{"index": 0, "message": message}], "usage": {"total_tokens": 10}}


def chat(*said, at=None):
    """Each text as a user's message that the assistant acknowledges."""
    pairs = (
        ({"role": "user", "content": s, "timestamp": at}, {"role": "assistant", "content": "OK."})
        for s in said
    )
    return [message for pair in pairs for message in pair]


class Script:
    """Takes each user's message for a fact and adds it, unless told otherwise."""

    def __init__(self):
        self.facts = {}  # a message's text: its facts, or a whole HTTP answer
        self.decisions = {}  # a fact's text: (operation, words of the memory meant, text), or a function
        self.extractions, self.comparisons = [], []

    def __call__(self, request):
        material = json.loads(request["messages"][-1]["content"])
        if "new_messages" in material:
            self.extractions.append(material)
            first = material["new_messages"][0]
            facts = self.facts.get(first["text"], [first["text"]])
            if isinstance(facts, tuple):
                return facts
            listed = [{"text": fact} if isinstance(fact, str) else fact for fact in facts]
            return completion(arguments={"facts": [{"message": first["message"]} | fact for fact in listed]})
        if "fact" in material:
            self.comparisons.append(material)
            decision = self.decisions.get(material["fact"]["text"], ("ADD", None, ""))
            operation, words, text = decision() if callable(decision) else decision
            named = next((m["id"] for m in material["memories"] if words and words in m["text"]), words)
            return completion(arguments={"operation": operation, "id": named, "text": text})
        return completion(f"Summary after {material['next_messages'][0]['text']}")


@pytest.fixture
def server(monkeypatch):
    with scripted_server(Script()) as running:
        monkeypatch.setenv("MEMWEAVE_LLM_API_BASE", running.address)
        monkeypatch.setenv("MEMWEAVE_LLM_MODEL", "scripted")
        yield running


@pytest.fixture
def script(server):
    return server.answer


@pytest.fixture
async def mw(server, open_memory):
    return await open_memory()
