"""Serve the tools over MCP, on standard input and output or on streamable HTTP."""

from __future__ import annotations

import json
import logging
from typing import TYPE_CHECKING, Any

from mcp import MCPError, types
from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server
from mcp.server.transport_security import TransportSecuritySettings

from memweave import __version__
from memweave.exceptions import MemWeaveError
from memweave.integrations.guidance import SERVER_INSTRUCTIONS
from memweave.integrations.tool_schemas import ToolSpec
from memweave.integrations.tools import MemoryTools
from memweave.web.server import Guard

if TYPE_CHECKING:
    from starlette.types import ASGIApp

    from memweave.web.server import Listener

log = logging.getLogger(__name__)

_ERROR_CHARS = 1000


async def serve_stdio(tools: MemoryTools | None) -> None:
    """Serve until input ends. With None it offers nothing, which no client reports as a fault.

    The SDK redirects the process's own output, so prints cannot corrupt the protocol.
    """
    server = _server(tools)
    async with stdio_server() as (reading, writing):
        await server.run(reading, writing, server.create_initialization_options())


def http_app(tools: MemoryTools, listener: Listener, token: str) -> ASGIApp:
    left_to_guard = TransportSecuritySettings(enable_dns_rebinding_protection=False)
    app = _server(tools).streamable_http_app(
        json_response=True, stateless_http=True, transport_security=left_to_guard
    )
    return Guard(app, listener, lambda: [token])


def _server(tools: MemoryTools | None) -> Server[Any]:
    async def list_tools(context: object, params: object) -> types.ListToolsResult:
        return types.ListToolsResult(tools=list(map(_described, tools.specs.values() if tools else ())))

    async def call_tool(context: object, params: types.CallToolRequestParams) -> types.CallToolResult:
        if tools is None or params.name not in tools.specs:
            raise MCPError(types.INVALID_PARAMS, f"there is no tool {params.name[:70]!r}")
        try:
            result = await tools.call(params.name, params.arguments)
        except Exception as error:  # report it to the model, and keep serving
            if not isinstance(error, MemWeaveError | OSError):
                log.exception("%s failed: %r", params.name, error)
            said = str(error)[:_ERROR_CHARS] or repr(error)
            return types.CallToolResult(content=[types.TextContent(type="text", text=said)], is_error=True)
        text = types.TextContent(
            type="text", text=json.dumps(result, ensure_ascii=False, separators=(",", ":"))
        )
        return types.CallToolResult(content=[text], structured_content=result)

    return Server(
        "memweave",
        version=__version__,
        instructions=SERVER_INSTRUCTIONS if tools else None,
        on_list_tools=list_tools,
        on_call_tool=call_tool,
    )


def _described(spec: ToolSpec) -> types.Tool:
    hints = types.ToolAnnotations(
        read_only_hint=not spec.writes,
        destructive_hint=spec.destructive,
        idempotent_hint=spec.idempotent,
        open_world_hint=False,
    )
    return types.Tool(
        name=spec.name,
        title=spec.title,
        description=spec.description,
        input_schema=spec.parameters,
        output_schema=spec.result_schema,
        annotations=hints,
    )
