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
            listed = []
            for said in (m for m in material["new_messages"] if m["speaker"] != "Assistant"):
                if isinstance(facts := self.facts.get(said["text"], [said["text"]]), tuple):
                    return facts
                listed += [
                    {"message": said["message"]} | ({"text": f} if isinstance(f, str) else f) for f in facts
                ]
            return completion(arguments={"facts": listed})
        if "facts" in material:
            self.comparisons.append(material)
            return completion(arguments={"decisions": [self.decided(f, material) for f in material["facts"]]})
        return completion(f"Summary after {material['next_messages'][0]['text']}")

    def decided(self, fact, material):
        decision = self.decisions.get(fact["text"], ("ADD", None, ""))
        operation, words, text = decision() if callable(decision) else decision
        offered = (*material["memories"], *material["facts"][: material["facts"].index(fact)])
        named = [m["id"] for m in offered if words and words in m["text"]] or [words]
        return {"fact": fact["id"], "operation": operation, "ids": named, "text": text}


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
