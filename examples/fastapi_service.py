"""A support assistant's back end, with a memory for each user.

    pip install ".[examples]"
    MEMWEAVE_WORKSPACE=service_memory uvicorn examples.fastapi_service:app

It answers with the model named by OPENAI_MODEL, from OpenAI or the server at OPENAI_BASE_URL.
"""

import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Annotated

from fastapi import Body, Depends, FastAPI, Header, Request
from fastapi.responses import JSONResponse, PlainTextResponse
from openai import AsyncOpenAI

from memweave import ConfigError, Memory, MemoryNotFoundError, MemWeave, Removal, ScopeError, load_config

memory = MemWeave(load_config(os.environ.get("MEMWEAVE_WORKSPACE", "service_memory"), {"require_user": True}))


@asynccontextmanager
async def lifespan(app: FastAPI) -> AsyncIterator[None]:
    async with memory, AsyncOpenAI() as app.state.model:
        yield


app = FastAPI(lifespan=lifespan)


def signed_in(x_user: Annotated[str, Header()]) -> str:
    """Put your own authentication here: this trusts a header that a proxy in front of it has set."""
    return x_user


User = Annotated[str, Depends(signed_in)]
Text = Annotated[str, Body(embed=True)]


@app.exception_handler(ConfigError)
@app.exception_handler(MemoryNotFoundError)
@app.exception_handler(ScopeError)
async def refuse(request: Request, error: Exception) -> JSONResponse:
    status = {MemoryNotFoundError: 404, ScopeError: 403}.get(type(error), 400)
    return JSONResponse({"error": str(error)}, status)


@app.post("/conversations/{name}")
async def chat(name: str, text: Text, user: User) -> dict[str, str]:
    recalled = await memory.context(text, user=user)
    said = {"role": "user", "content": text}
    reply = await app.state.model.chat.completions.create(
        model=os.environ.get("OPENAI_MODEL", "gpt-4o-mini"),
        messages=[{"role": "system", "content": f"You are a support assistant.\n{recalled}"}, said],
    )
    await memory.learn([said], conversation=name, user=user)
    return {"answer": reply.choices[0].message.content}


@app.delete("/conversations/{name}")
async def erase_conversation(name: str, user: User) -> Removal:
    return await memory.purge(conversation=name, user=user)


@app.get("/memories")
async def page(user: User, after: str = "", limit: int = 50) -> list[Memory]:
    return await memory.list_memories(user=user, after=after, limit=limit)


@app.get("/memories/{id}")
async def show(id: str, user: User) -> Memory:
    return await memory.show(id, user=user)


@app.get("/me", response_class=PlainTextResponse)
async def export(user: User) -> str:
    return await memory.export(user=user)


@app.delete("/me")
async def erase_user(user: User) -> Removal:
    return await memory.purge(user=user)
