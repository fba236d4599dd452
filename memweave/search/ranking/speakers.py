"""Who said a line. In talk with an assistant, the user's own statements matter most."""

from __future__ import annotations

from collections.abc import Collection

from memweave.core.records import SPEAKER_MARK, Candidate
from memweave.search.question import Question
from memweave.search.ranking import tuning
from memweave.text.labels import ROLES, label
from memweave.types import EPISODIC


def role_of(chunk: Candidate) -> str:
    """Return "assistant" or "user" by the line's label or its type, or "" if neither says."""
    if chunk.facet.type == "preference":
        return "user"
    # Outside a conversation, "Model:" or "Agent:" is more likely the label of a fact.
    name = chunk.speaker or (" ".join(label(chunk.text)) if chunk.facet.type == EPISODIC else "")
    return ROLES.get(name, "") if name else ""


def has_assistant(indexed: Collection[str]) -> bool:
    """Whether an assistant speaks in the workspace. `indexed` holds those of `Question.terms` that occur."""
    return any(
        role == "assistant" and SPEAKER_MARK + name.split()[0] in indexed for name, role in ROLES.items()
    )


def weight_of_speaker(chunk: Candidate, question: Question, named: Collection[str]) -> float:
    """The factor on a line's strength. An assistant's long replies would otherwise crowd out all else."""
    role = role_of(chunk)
    if role == "assistant":
        is_asked = question.about == role or any(name in named for name in chunk.speaker.split())
        return 1.0 if is_asked else tuning.ASSISTANT_ON_REQUEST if question.about else tuning.ASSISTANT
    if role == "user" and (question.about == "assistant" or chunk.is_question):
        return tuning.USER_ASKING
    return tuning.USER_STATING if role == "user" else 1.0
