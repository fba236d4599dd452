"""Write the decision about one fact into the files."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

from memweave.core.records import Record
from memweave.exceptions import OutdatedError
from memweave.learning.entities import Statement, state
from memweave.learning.reconcile import Kind
from memweave.memories import lines
from memweave.memories.placing import place
from memweave.memories.request import Request
from memweave.types import Memory, Operation, Relation
from memweave.workspace.edit import Edit


@dataclass(frozen=True, slots=True)
class Step:
    kind: Kind
    request: Request
    message: int
    target: Memory | None = None
    tokens_used: int = 0
    statements: Sequence[Statement] = ()
    outdated: Sequence[Record] = ()  # relations drawn from a target that is struck

    def expected(self) -> Memory:
        """Predict the stored memory, so that later facts can be compared with it before it is written."""
        if self.kind == "UPDATE" and self.target:
            return replace(self.target, text=self.request.text)
        request, (user, agent) = self.request, self.request.owner
        scope = (request.type, user, agent, request.filters.namespace)
        return Memory(request.id, request.text, request.place()[0], 0, 0, *scope, request.at.date())


def take(edit: Edit, steps: Sequence[Step], *, pending: bool) -> tuple[list[Operation], list[Relation]]:
    if all(step.kind == "ADD" and not step.statements for step in steps):  # many, so in one pass
        placed = place(edit, [step.request for step in steps])
        return [_operation(step, memory) for step, memory in zip(steps, placed, strict=True)], []
    operations, relations = [], []
    for step in steps:
        memory = _write(edit, step, pending)
        operations.append(_operation(step, memory))
        if not pending:
            relations += lines.end_relations(edit, step.outdated, step.request.at.date())
        for statement in step.statements if memory else ():
            assert memory
            relations += state(edit, statement, memory, pending=pending)
    return operations, list({relation.id: relation for relation in relations}.values())


def require_unchanged(edit: Edit, memory: Memory) -> None:
    draft = edit.draft(memory.path)
    present = [
        draft.replaced.get(part.block.start, part.entry) for part in draft.find(memory.id) if part.counts
    ]
    present += [entry for entry in draft.added if entry.fields.get("id") == memory.id]
    if not any(entry and entry.text == memory.text and not entry.struck for entry in present):
        raise OutdatedError(f"{memory.id} changed while the model was deciding about it")


def _write(edit: Edit, step: Step, pending: bool) -> Memory | None:
    request, target = step.request, step.target
    if step.kind == "NOOP":
        return target
    if target is None:
        return place(edit, [request])[0]
    if target.start_line == 0:  # only planned so far, so its file was not chosen yet
        target = replace(target, path=edit.appendable(edit.privacy.place(target.path, request.owner)).path)
    require_unchanged(edit, target)
    if pending:
        proposal = {**request.values, "op": step.kind.lower(), "of": f"{target.id}.{target.rev}"}
        return place(edit, [replace(request, values=proposal)])[0]
    if step.kind == "DELETE":
        return place(edit, [request], replaced={request.id: [target]})[0]
    lines.revise(edit, [target], text=request.text, src=request.values["src"], via="model")
    return target


def _operation(step: Step, memory: Memory | None) -> Operation:
    is_repeat = step.kind == "ADD" and memory is not None and memory.id != step.request.id
    old = step.target if step.kind in ("UPDATE", "DELETE") else None
    return Operation(
        "NOOP" if is_repeat else step.kind,
        step.request.text,
        step.message,
        memory.id if memory else None,
        old.id if old else None,
        old.text if old else None,
        step.tokens_used,
    )
