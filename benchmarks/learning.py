"""The requests and input tokens that `learn` spends on a scripted chat of 20 turns, beside version 1.1.

python -m benchmarks.learning
"""

from __future__ import annotations

import json
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

CHAT = (  # what the user says, and the fact in it if there is one
    ("Hi, I'm An, and I have just moved to Huế.", "An lives in Huế."),
    ("I work as a nurse at the central hospital.", "An is a nurse at Huế Central Hospital."),
    ("What is a good place for breakfast?", None),
    ("Careful, I'm allergic to peanuts.", "An is allergic to peanuts."),
    ("My husband Tom is a vegetarian.", "An's husband Tom is a vegetarian."),
    ("Thanks, that helps.", None),
    ("We have a daughter, Mai, who is six.", "An has a daughter, Mai, who is six."),
    ("Mai starts school in September.", "Mai starts school in September."),
    ("I usually work night shifts.", "An usually works night shifts."),
    ("How do I sleep better by day?", None),
    ("I drink too much coffee, four cups a day.", "An drinks four cups of coffee a day."),
    ("I'd like to run a half marathon in April.", "An plans to run a half marathon in April."),
    ("My left knee hurts after ten kilometres.", "An's left knee hurts after ten kilometres."),
    ("Please keep your answers short.", "An prefers short answers."),
    ("We are saving for a house near the river.", "An and Tom are saving for a house near the river."),
    ("Our budget is three billion đồng.", "An's budget for a house is three billion đồng."),
    ("Is that realistic?", None),
    ("From next month I work day shifts.", "An works day shifts from next month."),
    ("Tom has started to eat fish.", "Tom eats fish."),
    ("I have cut down to two cups of coffee.", "An drinks two cups of coffee a day."),
)
REPLY = (
    "I have noted that. Tell me if you would like some suggestions, and I will keep them short and practical."
)


class Scripted:
    """Answers the requests of both versions, and keeps them."""

    def __init__(self) -> None:
        self.requests: list[str] = []

    async def complete(self, messages: list[dict[str, str]], *, tool: dict[str, Any] | None = None) -> str:
        self.requests.append(" ".join([*(m["content"] for m in messages), json.dumps(tool) if tool else ""]))
        material = json.loads(messages[-1]["content"])
        if tool is None:
            return " ".join(fact for _, fact in CHAT[:8] if fact)
        facts = ((m["message"], dict(CHAT).get(m["text"])) for m in material.get("new_messages", ()))
        listed = [{"text": fact, "message": number} for number, fact in facts if fact]
        return json.dumps({"facts": listed, "decisions": [], "operation": "ADD", "id": "none"})


def _requests(turn_by_turn: bool) -> list[str]:
    from memweave import MemoryConfig, SyncMemWeave

    turns = [[{"role": "user", "content": said}, {"role": "assistant", "content": REPLY}] for said, _ in CHAT]
    with tempfile.TemporaryDirectory() as root:
        with SyncMemWeave(MemoryConfig(workspace_dir=root), language_model=(model := Scripted())) as memory:
            for messages in turns if turn_by_turn else [[message for turn in turns for message in turn]]:
                memory.learn(messages, user="an", conversation="chat")
            assert len(memory.list_memories(user="an")) == sum(bool(fact) for _, fact in CHAT)
        return model.requests


def main() -> None:
    from benchmarks.timing import CHECKOUT, VERSION_1_1, release
    from memweave.core.names import DEFAULT_MODEL
    from memweave.embeddings.download import QUIETLY
    from memweave.embeddings.onnx import OnnxEmbeddings

    tokenizer = OnnxEmbeddings(DEFAULT_MODEL, None, QUIETLY).loaded().tokenizer
    with tempfile.TemporaryDirectory() as work:
        for name, source in (("now", CHECKOUT), ("1.1", release(VERSION_1_1, Path(work)))):
            program = f"import runpy; runpy.run_path({__file__!r}, run_name='measured')"
            found = json.loads(subprocess.check_output([sys.executable, "-c", program], cwd=source))
            for way, requests in zip(("in one call", "turn by turn"), found, strict=True):
                tokens = sum(map(len, tokenizer.ids_of_each(requests)))
                print(f"| {name}, {way} | {len(requests)} requests | {tokens:,} input tokens |")


if __name__ == "__main__":
    main()
elif __name__ == "measured":
    print(json.dumps([_requests(False), _requests(True)]))
