"""The bodies and query parameters of the HTTP API. Most extend the models of the tools."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from memweave import types
from memweave.config import DEFAULT_CONFLICTS
from memweave.core.validation import MAX_MEMORY_CHARS, MAX_NAME_CHARS, MAX_QUERY_CHARS
from memweave.integrations import tool_schemas as tools

MOST_LISTED = 1000
_PAGE = 100
_MOST_MESSAGES = 2000

Name = Annotated[str, Field(min_length=1, max_length=MAX_NAME_CHARS)]
Code = Literal[
    "invalid",
    "unauthorized",
    "forbidden",
    "not_found",
    "method_not_allowed",
    "conflict",
    "too_large",
    "busy",
    "internal",
    "model_failed",
    "unavailable",
]


class Body(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)


class _Reading(Body):
    all_scopes: bool | None = Field(None, description="See every user's memories. Only the owner may.")
    as_of: Name | None = Field(None, description="Treat this day (YYYY-MM-DD) as today.")


class _Writing(Body):
    expires: Name | None = Field(None, description="The day or time at which it expires, in place of `ttl`.")
    metadata: dict[str, Any] | None = Field(None, description="Values to filter by.")


class Remember(_Writing, tools.Remember):
    at: Name | None = Field(None, description="When it was said, as an ISO day or time. Now by default.")
    origin: Name | None = Field(None, description="Where it comes from, such as a conversation's name.")


class Update(_Writing, tools.Update):
    text: Annotated[str, Field(min_length=1, max_length=MAX_MEMORY_CHARS)] | None = None  # type: ignore[assignment]
    type: Name | None = Field(None, description="Its new type.")
    all_scopes: bool | None = Field(None, description="Change any user's memory. Only the owner may.")


class Search(_Reading, tools.Search):  # type: ignore[misc]
    strategy: Literal["hybrid", "keyword", "vector"] | None = None
    decay: bool | None = Field(None, description="False ignores the age of notes.")
    explain: bool | None = Field(None, description="Give the parts of each score.")


class Context(_Reading, tools.Context):
    min_score: float | None = Field(None, ge=0, le=1)


class Resolve(Body, tools.Resolve):
    pass


class Learn(Body, tools.Scope):
    messages: list[dict[str, Any]] = Field(
        description="In OpenAI's or Anthropic's format.", max_length=_MOST_MESSAGES
    )
    conversation: Name | None = Field(None, description="Joins calls that each pass only new messages.")
    instructions: str | None = Field(None, description="What to keep, and how.", max_length=MAX_QUERY_CHARS)
    metadata: dict[str, Any] | None = Field(None, description="Stored with each new memory.")
    ttl: Name | None = Field(None, description="New memories expire after this long, such as 12h or 7d.")
    type: Name | None = None
    shared: bool | None = Field(None, description="With no user: it is meant for all users.")
    pending: bool | None = Field(None, description="Let each change wait for approval.")
    dry_run: bool | None = Field(None, description="Return the diff, and change nothing.")


# The path has the id, and a client has no business with the server's own files.
for _model, _names in ((Remember, ("cite", "paths")), (Update, ("id", "cite", "paths"))):
    for _name in _names:
        del _model.model_fields[_name]
    _model.model_rebuild(force=True)


class Parameters(BaseModel):
    """A misspelt `user` must not read as the shared scope, so an unknown parameter is refused."""

    model_config = ConfigDict(extra="forbid")


class OfUser(Parameters):
    user: Name | None = Field(None, description="The same as the field of that name.")


class Scope(Parameters, tools.Scope):
    all_scopes: bool = Field(False, description="See every user's memories. Only the owner may.")


class Listing(Scope):
    type: Name | None = None
    status: types.Status = "active"
    pinned: bool = False
    since: Name | None = Field(None, description="The first day, as YYYY-MM-DD.")
    until: Name | None = Field(None, description="The last day.")
    metadata: str | None = Field(None, description="A JSON object of values or conditions.", max_length=4096)
    limit: int = Field(_PAGE, ge=1, le=MOST_LISTED)
    after: str = Field("", description="The `next` of the page before.", max_length=MAX_NAME_CHARS)


class Forgetting(Scope):
    reason: str | None = Field(None, max_length=1000)


class Conflicts(Scope):
    limit: int = Field(DEFAULT_CONFLICTS, ge=1, le=MOST_LISTED)


class Erasure(Parameters):
    conversation: Name | None = Field(None, description="Erase only what came from this conversation.")
    dry_run: bool = False


class Found(BaseModel):
    results: list[types.SearchResult]
    warnings: list[str] = Field(description="Why the results may be stale or incomplete.")


class Block(BaseModel):
    context: str


class Page(BaseModel):
    memories: list[types.Memory]
    next: str | None = Field(description="Pass it as `after` for the next page. Null on the last one.")


class Pairs(BaseModel):
    conflicts: list[types.Conflict]


class Health(BaseModel):
    status: Literal["ok"]


class ErrorDetail(BaseModel):
    code: Code
    message: str


class Error(BaseModel):
    error: ErrorDetail
