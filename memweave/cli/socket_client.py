"""Have a running `mem mcp`, `serve` or `watch` answer a command. This must import almost nothing.

The server sends a pulse when it is ready, and again while it works. The client sends its request, and gets
back what to print, or None if it must do the work itself. Both go as `marshal` writes them, because
importing `json` or `socket` takes longer than a server's answer.
"""

import _socket
import io
import marshal
import os
import stat
import sys
import time
import zlib

from memweave import __version__
from memweave.core.switches import is_on

SERVED = {"search": "read", "context": "read", "hook": "agents"}  # each with its module
PULSE, PULSE_SECONDS = b" ", 0.05
MOST_INPUT_BYTES = 4 << 20

_SILENCE_SECONDS = 0.3
_INPUT_SECONDS = 2.0
_MOST_SILENT = 2  # servers
_ALONE = {"-h", "--help", "--debug"}
# These decide where files are and what day it is, and a server cannot take them from a request.
_PLACES = {"HOME", "TZ", "HF_HOME", "HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE"}
_PLACES |= {"XDG_CACHE_HOME", "XDG_CONFIG_HOME", "XDG_STATE_HOME"}
_SENT = ("MEMWEAVE_", "NO_COLOR", "OPENAI_", "OLLAMA_", "DATABASE_URL", "PG")


def served_command(arguments: list[str]) -> str | None:
    """The command's name, if it is one that a server can answer."""
    rest = arguments if _ALONE.isdisjoint(arguments) else []
    while rest and rest[0].startswith(("-w", "--workspace", "--backend")):
        rest = rest[2 if rest[0] in ("-w", "--workspace", "--backend") else 1 :]
    return rest[0] if rest and rest[0] in SERVED else None


def socket_folder() -> str | None:
    """This user's folder of sockets, unless they are turned off. No variable moves it, so no clone can."""
    is_off = is_on(os.environ.get("MEMWEAVE_NO_SERVER"))
    return None if is_off or os.name != "posix" else f"/tmp/memweave-{os.geteuid()}"


def is_private(folder: str) -> bool:
    status = os.lstat(folder)
    return stat.S_ISDIR(status.st_mode) and status.st_uid == os.geteuid() and not status.st_mode & 0o077


def identity() -> str:
    """What a client and a server must have in common. Installing again changes it."""
    places = sorted((name, value) for name, value in os.environ.items() if name in _PLACES and value)
    return ascii([__version__, __file__, os.stat(__file__).st_mtime_ns, places])


def socket_prefix(common: str, workspace: str | None = None) -> str:
    parts = [common, os.path.realpath(workspace)] if workspace else [common]
    return "".join(f"{zlib.crc32(os.fsencode(part)):08x}-" for part in parts)


def sent_variables() -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if name.startswith(_SENT) and value}


def ask(command: str, arguments: list[str]) -> bool:
    """Print a server's answer. False means that nothing was printed, and the caller must do the work."""
    try:
        if not (addresses := _addresses(command, arguments)):
            return False
        request: dict[str, object] = {
            "identity": identity(),
            "arguments": arguments,
            "folder": os.getcwd(),
            "variables": sent_variables(),
            "terminals": [sys.stdout.isatty(), sys.stderr.isatty()],
            "input": _take_input() if command == "hook" else b"",
        }
    except (OSError, ValueError, AttributeError):  # a standard stream may be closed, or None
        return False
    if (answer := _first_answer(addresses, request)) is None:
        return False
    try:
        for is_error, text in answer:
            print(text, end="", file=sys.stderr if is_error else sys.stdout, flush=True)
    except BrokenPipeError:
        os._exit(int(command != "hook"))  # as when the command runs alone
    return True


def _addresses(command: str, arguments: list[str]) -> list[str]:
    """The servers that may be on this command's workspace, the likeliest first. Each checks for itself."""
    if not (folder := socket_folder()) or not is_private(folder):
        return []
    common = identity()
    names = [name for name in os.listdir(folder) if name.startswith(socket_prefix(common))]
    places = [*_named_workspaces(arguments), os.getcwd()] if names else []
    while places and (parent := os.path.dirname(places[-1])) != places[-1]:
        places.append(parent)
    likely = [name for place in places for name in names if name.startswith(socket_prefix(common, place))]
    # `mem setup` may have tied a project to a workspace anywhere.
    return [os.path.join(folder, name) for name in dict.fromkeys(likely + names * (command == "hook"))]


def _named_workspaces(arguments: list[str]) -> list[str]:
    named = [os.environ.get("MEMWEAVE_WORKSPACE", "")]
    for word, following in zip(arguments, [*arguments[1:], ""], strict=True):
        if word.startswith(("-w", "--workspace")):
            named.append(word.removeprefix("--workspace").removeprefix("-w").removeprefix("=") or following)
    return [os.path.expanduser(place) for place in named if place and "\0" not in place]


def _take_input() -> bytes:
    """Read a hook's event, and leave it to be read again. An agent may never close the stream."""
    import select

    data, deadline = b"", time.monotonic() + _INPUT_SECONDS
    while select.select([0], [], [], max(deadline - time.monotonic(), 0))[0] and (
        more := os.read(0, 1 << 20)
    ):
        data += more
        if len(data) > 9 * MOST_INPUT_BYTES or time.monotonic() > deadline:  # past a hook's own limit
            break
    sys.stdin = io.TextIOWrapper(io.BytesIO(data))
    if len(data) > MOST_INPUT_BYTES:
        raise ValueError
    return data


def _first_answer(addresses: list[str], request: dict[str, object]) -> list[tuple[bool, str]] | None:
    silent = 0
    for address in addresses:
        server = None
        try:
            server = _socket.socket(_socket.AF_UNIX)
            server.settimeout(_SILENCE_SECONDS)
            server.connect(address)
            # A stopped server would otherwise carry out the request when it is resumed.
            if server.recv(1) == PULSE:
                server.sendall(marshal.dumps(request))
                server.shutdown(_socket.SHUT_WR)
                pieces = []
                while piece := server.recv(1 << 16):
                    pieces.append(piece)
                if (answer := marshal.loads(b"".join(pieces).lstrip(PULSE))) is not None:
                    return [(is_error, text) for is_error, text in answer]
        except TimeoutError:
            if (silent := silent + 1) == _MOST_SILENT:
                break
        except (OSError, EOFError, ValueError, TypeError):
            continue
        finally:
            if server:
                server.close()
    return None
