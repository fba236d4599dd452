"""What `context` costs and holds on LoCoMo and, with a language model, how well it lets one answer.

python -m benchmarks.answers --data DIR [--model NAME [--judge NAME] [--learn]]
"""

from __future__ import annotations

import argparse
import asyncio
import json
import statistics
import tempfile
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

from benchmarks import recall_sets
from benchmarks.assistant_sets import share_in_context
from benchmarks.recall_sets import Case, Question
from memweave import MemWeave, load_config
from memweave.config import DEFAULT_CONTEXT_TOKENS
from memweave.embeddings.download import QUIETLY, model_folder
from memweave.embeddings.onnx import MINILM
from memweave.embeddings.tokenizer import Tokenizer
from memweave.llm.chat import ChatModel, LlmClient

_ANSWER = "Answer `question` in a few words, from the notes in `memory` alone. Give dates as dates."
_JUDGE = """\
Say whether `answer` gives the same fact as `reference` does for `question`. Other wording and more detail \
do not matter. Answer with one JSON object: {"correct": true} or {"correct": false}."""
_VERDICT = {
    "name": "verdict",
    "description": "Say whether the answer is correct.",
    "parameters": {"type": "object", "properties": {"correct": {"type": "boolean"}}, "required": ["correct"]},
}

Marks = dict[str, list[float]]


async def measure(
    case: Case, references: dict[str, str], arguments: argparse.Namespace, marks: Marks
) -> None:
    tokenizer = Tokenizer(model_folder(MINILM, QUIETLY) / "tokenizer.json")
    whole = sum(len(tokenizer.ids(line)) for lines in case.files.values() for line in lines)
    with tempfile.TemporaryDirectory() as folder:
        config = load_config(folder, {"progress": False, "llm.model": arguments.model})
        names = (arguments.model, arguments.judge or arguments.model) if arguments.model else ()
        askers = [LlmClient(ChatModel(replace(config.llm, model=name))) for name in names]
        async with MemWeave(config) as memory:
            if arguments.learn:
                await memory.learn(_messages(case))
            else:
                case.write(Path(folder))
            await memory.index()
            for question in case.questions[: arguments.questions]:
                context = await memory.context(
                    question.text,
                    as_of=case.today,
                    max_tokens=arguments.max_tokens,
                    min_score=arguments.min_score,
                )
                marks["tokens of context a question"].append(len(tokenizer.ids(context)))
                marks["tokens of the whole conversation"].append(whole)
                if not arguments.learn:
                    marks["evidence in the context"].append(share_in_context(case, question, context))
                if askers:
                    correct = await _is_answered(*askers, question, context, references[question.text])
                    marks["judged correct"].append(correct)
                    marks[f"judged correct, {question.kind}"].append(correct)


async def _is_answered(
    model: LlmClient, judge: LlmClient, question: Question, context: str, reference: str
) -> bool:
    answer = await model.text(_ANSWER, {"memory": context, "question": question.text})
    material = {"question": question.text, "reference": reference, "answer": answer}
    return (await judge.values(_JUDGE, material, _VERDICT)).get("correct") is True


def _messages(case: Case) -> list[dict[str, str]]:
    turns = (
        (Path(path).stem, line[2:].partition(": "))
        for path, lines in case.files.items()
        for line in lines[2:]
    )
    return [{"role": "user", "name": name, "content": text, "date": day} for day, (name, _, text) in turns]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--data", type=Path, required=True, help="holds locomo/locomo10.json")
    parser.add_argument("--model", help="answers; its server is that of the llm.* settings")
    parser.add_argument("--judge", help="compares each answer with LoCoMo's; default: the same model")
    parser.add_argument("--learn", action="store_true", help="answer from learned facts, not from the turns")
    parser.add_argument("--max-tokens", type=int, default=DEFAULT_CONTEXT_TOKENS)
    parser.add_argument("--min-score", type=float)
    parser.add_argument("--questions", type=int, help="only so many of each conversation")
    arguments = parser.parse_args()
    if (arguments.learn or arguments.judge) and not arguments.model:
        parser.error("--learn and --judge need --model")

    file, marks = arguments.data / "locomo" / "locomo10.json", defaultdict(list)
    for case, raw in zip(recall_sets.locomo(file), json.loads(file.read_bytes()), strict=True):
        if case.name not in recall_sets.LOCOMO_TUNING:
            references = {item["question"]: str(item["answer"]) for item in raw["qa"] if "answer" in item}
            asyncio.run(measure(case, references, arguments, marks))
    means = {name: statistics.fmean(values) for name, values in marks.items()}
    means["fewer tokens"] = (
        1 - means["tokens of context a question"] / means["tokens of the whole conversation"]
    )
    print("| measure | mean |\n| --- | --- |")
    for name, mean in means.items():
        print(f"| {name} | {mean:,.{3 if mean <= 1 else 0}f} |")


if __name__ == "__main__":
    main()
