"""The routes under /v1. Each passes its fields to the method of `MemWeave` that has its name."""

import json
from typing import Annotated, Any
from urllib.parse import unquote

from fastapi import APIRouter, Body, Header, Path, Query, Request, Response
from fastapi.responses import JSONResponse
from pydantic import AfterValidator, BaseModel

from memweave.api.memweave import MemWeave
from memweave.core.filters import canonical_name
from memweave.core.validation import MAX_NAME_CHARS
from memweave.exceptions import ConfigError, ScopeError
from memweave.service import schemas
from memweave.types import LearnResult, Memory, Removal, Resolution, to_json

# Routes are matched before the path is decoded, so that a name may hold a slash.
Segment = Annotated[str, Path(min_length=1), AfterValidator(unquote)]
Key = Annotated[
    str | None,
    Header(
        alias="Idempotency-Key",
        max_length=MAX_NAME_CHARS,
        description="A retry with the same key stores nothing twice.",
    ),
]
OfUser = Annotated[schemas.OfUser, Query()]
Scope = Annotated[schemas.Scope, Query()]
Nothing = Annotated[schemas.Parameters, Query()]
Preferences = dict[str, Any]

_LINES = "application/x-ndjson"
router = APIRouter(prefix="/v1")


class Json(JSONResponse):
    def render(self, content: Any) -> bytes:
        return json.dumps(to_json(content), ensure_ascii=False, separators=(",", ":")).encode(
            errors="replace"
        )


def _memory(request: Request) -> MemWeave:
    memory: MemWeave = request.app.state.memory
    return memory


def _fields(request: Request, *given: BaseModel, user: str | None = None) -> dict[str, Any]:
    """The arguments of a call. A token that is bound to a user acts as that one, and can name no other."""
    parts = [{name: value for name, value in model if value is not None} for model in given]
    fields, bound = {name: value for part in parts for name, value in part.items()}, request.state.bearer.user
    named = {
        canonical_name(name) for name in (user, *(part.get("user") for part in parts)) if name is not None
    }
    if bound and (named - {bound} or fields.get("all_scopes")):
        raise ScopeError("this token acts only as its own user")
    if len(named) > 1:
        raise ConfigError("the body and the query name different users")
    if named == {""}:
        raise ConfigError("the user's name is blank")
    return fields | {"user": bound or next(iter(named), None)}


@router.post("/memories", response_model=Memory, status_code=201, responses={200: {"model": Memory}})
async def remember(request: Request, body: schemas.Remember, query: OfUser, key: Key = None) -> Json:
    """Store a memory. The status is 200 if it was there already."""
    stored = await _memory(request).remember(**_fields(request, body, query), idempotency_key=key or None)
    return Json(stored, 200 if stored.duplicate else 201)


@router.get("/memories", response_model=schemas.Page)
async def list_memories(request: Request, query: Annotated[schemas.Listing, Query()]) -> Json:
    """List memories in pages, the oldest first."""
    try:
        metadata = json.loads(query.metadata or "null")
    except (ValueError, RecursionError):
        raise ConfigError("metadata must be a JSON object") from None
    page = await _memory(request).list_memories(**_fields(request, query) | {"metadata": metadata})
    return Json({"memories": page, "next": page[-1].id if len(page) == query.limit else None})


@router.get("/memories/{id}", response_model=Memory)
async def show(request: Request, id: Segment, query: Scope) -> Json:
    return Json(await _memory(request).show(id, **_fields(request, query)))


@router.patch("/memories/{id}", response_model=Memory)
async def update(request: Request, id: Segment, body: schemas.Update, query: OfUser) -> Json:
    """Change a memory in place. It keeps its id."""
    return Json(await _memory(request).update(id, **_fields(request, body, query)))


@router.delete("/memories/{id}", response_model=Memory)
async def forget(request: Request, id: Segment, query: Annotated[schemas.Forgetting, Query()]) -> Json:
    """Strike a memory through. It is no longer recalled, and stays in its file for review."""
    return Json(await _memory(request).forget(id, **_fields(request, query)))


@router.post("/memories/{id}/approve", response_model=Memory)
async def approve(request: Request, id: Segment, query: Scope) -> Json:
    """Carry out a pending change."""
    return Json(await _memory(request).approve(id, **_fields(request, query)))


@router.post("/memories/{id}/purge", response_model=Removal)
async def purge(request: Request, id: Segment, query: Scope) -> Json:
    """Erase one memory for good."""
    return Json(await _memory(request).purge(id, **_fields(request, query)))


@router.post("/search", response_model=schemas.Found)
async def search(request: Request, body: schemas.Search, query: OfUser) -> Json:
    results = await _memory(request).search(**_fields(request, body, query))
    return Json({"results": results, "warnings": results.warnings})


@router.post("/context", response_model=schemas.Block)
async def context(request: Request, body: schemas.Context, query: OfUser) -> Json:
    """Get preferences, pinned memories and those that bear on the query, as a block for a prompt."""
    return Json({"context": await _memory(request).context(**_fields(request, body, query))})


@router.post("/learn", response_model=LearnResult)
async def learn(request: Request, body: schemas.Learn, query: OfUser, key: Key = None) -> Json:
    """Turn chat messages into memories. `failures` lists those that the same call would try again."""
    return Json(await _memory(request).learn(**_fields(request, body, query), idempotency_key=key or None))


@router.get("/conflicts", response_model=schemas.Pairs)
async def conflicts(request: Request, query: Annotated[schemas.Conflicts, Query()]) -> Json:
    """List pairs in which the later memory may outdate the earlier."""
    return Json({"conflicts": await _memory(request).conflicts(**_fields(request, query))})


@router.post("/conflicts/resolve", response_model=Resolution)
async def resolve(request: Request, body: schemas.Resolve, query: OfUser) -> Json:
    return Json(await _memory(request).resolve(**_fields(request, body, query)))


@router.get("/users/{user}/export", response_class=Response, responses={200: {"content": {_LINES: {}}}})
async def export(request: Request, user: Segment, _: Nothing) -> Response:
    """Get all that is held on a user, as JSON Lines."""
    return Response(await _memory(request).export(**_fields(request, user=user)), media_type=_LINES)


@router.delete("/users/{user}", response_model=Removal)
async def erase(request: Request, user: Segment, query: Annotated[schemas.Erasure, Query()]) -> Json:
    """Erase all of a user's memories for good, or those of one conversation."""
    return Json(await _memory(request).purge(**_fields(request, query, user=user)))


@router.get("/users/{user}/preferences", response_model=Preferences)
async def preferences(request: Request, user: Segment, _: Nothing) -> Json:
    """Get the shared preferences, overridden by the user's own."""
    return Json(await _memory(request).preferences(**_fields(request, user=user)))


@router.patch("/users/{user}/preferences", response_model=Preferences)
async def set_preferences(
    request: Request, user: Segment, values: Annotated[Preferences, Body()], _: Nothing
) -> Json:
    """Set these preferences, and keep the others."""
    return Json(await _memory(request).set_preferences(**_fields(request, user=user), values=values))


@router.delete("/users/{user}/preferences/{key}", response_model=Preferences)
async def unset_preference(request: Request, user: Segment, key: Segment, _: Nothing) -> Json:
    return Json(await _memory(request).unset_preference(**_fields(request, user=user), key=key))
