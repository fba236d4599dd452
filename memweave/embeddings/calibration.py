"""Measure a model's cosines among fixed sentences, which gives all models one scale of similarity.

Unrelated texts have a cosine of about 0.05 with one model and 0.73 with another. The level hardly depends on
the language, so English sentences are enough.
"""

from __future__ import annotations

import contextlib
import json
import statistics
from collections.abc import Sequence
from pathlib import Path

from memweave.core.records import Scale
from memweave.embeddings.base import cosine, mean
from memweave.exceptions import StorageError
from memweave.workspace.atomic import write_private
from memweave.workspace.state_dir import cache_folder

# Each note answers its question in other words, and no two rows share a topic.
_ROWS = (
    ("When does the boat to the island go?", "The last ferry leaves the harbour at dusk."),
    ("How do I make the cake lighter?", "Fold two egg whites into the batter."),
    ("What happens if we pay late?", "Interest accrues monthly on unpaid balances."),
    ("Why was the website down?", "The server ran out of memory and had to be restarted."),
    ("Where does her brother live?", "He moved to a small town by the lake last spring."),
    ("Which instrument does she play?", "She has had violin lessons since she was six."),
    ("How often do the roses need water?", "I water the flower beds every second morning in summer."),
    ("Who won the match?", "Our side scored in the final minute and took the cup."),
    ("What did the vet say?", "The old cat needs a pill for its kidneys twice a day."),
    ("Is the roof repaired yet?", "The builders replaced the broken tiles on Friday."),
    ("What is the novel about?", "The book follows a young soldier on his way home."),
    ("Can you suggest a way to get to the office?", "I prefer cycling to work, and dislike crowded buses."),
    ("Why did the build fail?", "A test timed out while it waited for the network."),
    ("What should I wear tomorrow?", "Heavy rain and a cold wind are forecast."),
    ("Who is the new mayor?", "The town elected a retired teacher in the autumn."),
    ("How did the exam go?", "I passed algebra with the best mark in the class."),
    ("Where are the spare keys?", "The neighbour keeps a set in her kitchen drawer."),
    ("What is wrong with the car?", "The mechanic found that the brake pads are worn."),
    ("How do users sign in?", "Accounts need a password and a code sent by text."),
    ("Which painting did you buy?", "We came home from the gallery with a small watercolour."),
)
QUESTIONS, NOTES = zip(*_ROWS, strict=True)
# Their topics cancel out in their mean, which leaves what all asking has in common.
REQUESTS = (
    "Can you recommend a good tent for a weekend in the hills?",
    "What are some ways to make my balcony greener?",
    "I'm looking for a present for a colleague. Any suggestions?",
    "Which printer should I buy for a small office?",
    "Could you suggest a few hobbies to try this winter?",
    "What is the best way to save for a new flat?",
    "Help me plan a birthday party for next month.",
    "I want to sleep better. What would you recommend?",
    "What are some good apps for keeping track of my tasks?",
    "Can you suggest where to go on a free afternoon?",
    "How should I prepare for a job interview?",
    "I need a new winter coat. What are my best options?",
    "What would be a nice thing to bake for guests?",
    "Which podcasts are worth listening to on a long drive?",
    "Could you recommend a way to get started with pottery?",
    "What are the best tools for repairing a bicycle?",
    "I'd like to volunteer in my town. Where should I start?",
    "Can you give me some tips for decluttering the garage?",
    "Which library should I use to parse dates?",
    "Suggest a good place to meet an old friend.",
    "Could you help me with something?",
    "What do you think I should do?",
    "Please give me some ideas.",
    "Which one would be good for me?",
    "I need your advice on this.",
    "Tell me what my options are.",
    "Can you tell me more about that?",
    "What should I try next?",
    "Is there anything you would suggest?",
    "I have a question for you.",
    "How would you go about it?",
    "What else do I need to know?",
)

_VERSION = 1  # raise this with any change to the sentences or the measure
_SPREADS = 5  # standard deviations by which an answer stands out from unrelated notes with a typical model
_LEAST_GAP = 0.01  # between the scale's points; a model that gives less tells nothing apart


def measure(questions: Sequence[bytes], notes: Sequence[bytes], requests: Sequence[bytes]) -> Scale:
    """An answer's level is estimated twice: from the answers, and from how widely chance scatters."""
    table = [[cosine(question, note) for note in notes] for question in questions]
    answering = statistics.fmean([row.pop(number) for number, row in enumerate(table)])
    others = [value for row in table for value in row]
    unrelated = statistics.fmean(others)
    answering = (answering + unrelated + _SPREADS * statistics.pstdev(others)) / 2
    if not unrelated + _LEAST_GAP < answering < 1 - _LEAST_GAP:
        return Scale()
    asking = mean(requests)
    return Scale(unrelated, answering, statistics.fmean(cosine(asking, note) for note in notes), asking)


def cached(key: str) -> Scale | None:
    with contextlib.suppress(OSError, ValueError, TypeError):
        unrelated, answering, usual_asking, asking = json.loads(_file(key).read_bytes())
        return Scale(unrelated, answering, usual_asking, bytes.fromhex(asking))
    return None


def cache(key: str, scale: Scale) -> None:
    with contextlib.suppress(OSError, StorageError):  # a cache that cannot be written costs only time
        _file(key).parent.mkdir(parents=True, exist_ok=True)
        write_private(_file(key), json.dumps([*scale[:-1], scale.asking.hex()]).encode())


def _file(key: str) -> Path:
    return cache_folder() / f"scales-{_VERSION}" / key
