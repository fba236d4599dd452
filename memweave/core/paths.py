"""The paths of the files that memweave writes memories to."""

from __future__ import annotations

import datetime as dt
import hashlib
import itertools
import re
import unicodedata
from collections.abc import Iterator

MEMORY = "memory"
# Stands for the personal folder, which is in git's common directory and is laid out like memory/.
PERSONAL = ".git/memweave"
PREFERENCES = f"{MEMORY}/preferences"
ENTITIES = f"{MEMORY}/entities"
CONVERSATIONS = f"{MEMORY}/conversations"
CHATS = f"{MEMORY}/chats"
CHAT_SUFFIX = ".chat.md"  # tells our files from those that a user keeps in the same folder
BUILT_IN = "-memory"
PROPOSED_RULES = f"{CHATS}/rules{CHAT_SUFFIX}"
SHARED_PREFERENCES = f"{PREFERENCES}/_shared.md"
# The subfolders of memory/ in which a user's memories have files of their own, apart from the chats.
USER_FOLDERS = ("users", "preferences", "entities", "conversations", "resolved", "imported")
NO_SUMMARY = "(none)"
ENTITY_KEYS = frozenset({"title", "kind", "aliases", "user", "agent"})  # that `learn` writes

# As Dropbox, Nextcloud, Obsidian Sync, Syncthing and ownCloud name them.
_CONFLICTED = re.compile(
    r"(?: \([^/()]{0,80}conflicted copy[^/]{0,80}\)"
    r"|\.sync-conflict-[\w-]{1,60}|_conflict-\d{8}-\d{6})+(?=\.\w+$)",
    re.IGNORECASE,
)
_OWN = re.compile(f"{MEMORY}/(?:users|agents|preferences|entities|conversations|chats|resolved|imported)/")
_PLAIN = re.compile(r"[a-z0-9][a-z0-9_@-]{0,63}")
_READABLE = re.compile(r"[^\W_](?:[\w &'.-]{0,58}\w)?")
# Names of Windows devices, of folders that a scan skips, and those that would be read as a date.
_RESERVED = re.compile(r"con|prn|aux|nul|(com|lpt)\d|node_modules|site-packages|\d{4}-\d\d-\d\d.*")


def original_of(path: str) -> str:
    """The file of which a sync tool made `path` as a conflicted copy, or else `path` itself."""
    return _CONFLICTED.sub("", path)


def is_personal(path: str) -> bool:
    return f"{path}/".startswith(f"{PERSONAL}/")


def personal_path(path: str) -> str:
    """The counterpart in the personal folder of a path under memory/."""
    return PERSONAL + usual_path(path).removeprefix(MEMORY)


def usual_path(path: str) -> str:
    """The counterpart under memory/ of a personal path, or else `path` itself."""
    return MEMORY + path.removeprefix(PERSONAL) if is_personal(path) else path


def is_under(folder: str, path: str) -> bool:
    """Whether `path` is in this subfolder of memory/, or in its personal counterpart."""
    return usual_path(path).startswith(f"{folder}/")


def facts_file(user: str | None, agent: str | None) -> str:
    return f"{MEMORY}/{scope_folder(user, agent) or 'facts'}.md"


def verdicts_file(user: str | None, agent: str | None) -> str:
    return f"{MEMORY}/resolved/{scope_folder(user, agent) or 'shared'}.md"


def daily_file(day: dt.date) -> str:
    return f"{MEMORY}/{day}.md"


def preferences_file(user: str | None) -> str:
    return f"{PREFERENCES}/{file_name(user)}.md" if user else SHARED_PREFERENCES


def entity_file(name: str, user: str | None, agent: str | None) -> str:
    """Use the entity's name as the file's name if that is safe, so that editors can follow `[[name]]`."""
    safe = _READABLE.fullmatch(name) and not _RESERVED.fullmatch(name.lower().partition(".")[0])
    return "/".join(
        filter(None, [ENTITIES, scope_folder(user, agent), f"{name if safe else file_name(name)}.md"])
    )


def conversation_file(name: str, user: str | None, agent: str | None) -> str:
    return "/".join(filter(None, [CONVERSATIONS, scope_folder(user, agent), f"{file_name(name)}.md"]))


def chat_file(day: dt.date, author: str, chat: str, user: str | None, agent: str | None) -> str:
    name = f"{day}-{file_name(author)}-{chat}{CHAT_SUFFIX}"
    return "/".join(filter(None, [CHATS, scope_folder(user, agent), name]))


def built_in_file(source: str, user: str | None, agent: str | None) -> str:
    """Where an agent's built-in memory waits, out of git, to be approved."""
    return "/".join(filter(None, [CHATS, scope_folder(user, agent), source + CHAT_SUFFIX]))


def is_built_in_file(path: str) -> bool:
    return is_chat_file(path) and re.search(rf"/[a-z]+{BUILT_IN}(?:_\d+)?\.", path) is not None


def imported_file(day: dt.date, source: str, user: str | None, agent: str | None) -> str:
    return "/".join(
        filter(None, [f"{MEMORY}/imported", scope_folder(user, agent), f"{source}-{day:%Y-%m}.md"])
    )


def tool_folder(user: str | None) -> str:
    """Where a model keeps files of its own making."""
    return "/".join(filter(None, [MEMORY, scope_folder(user, None), "files"]))


def series_of(path: str) -> Iterator[str]:
    """`path`, and the names under which it goes on. They sort in this order."""
    suffix = CHAT_SUFFIX if path.endswith(CHAT_SUFFIX) else ".md"
    yield path
    yield from (f"{path.removesuffix(suffix)}_{number:03}{suffix}" for number in itertools.count(2))


def is_own(path: str) -> bool:
    """Whether memweave chose this file's place, which then says nothing about its subject."""
    return _OWN.match(usual_path(path)) is not None


def is_users_file(path: str, user: str) -> bool:
    """Whether memweave keeps only this user's memories there. Chats are left out."""
    folders = "preferences|users|(?:entities|conversations|resolved)/users"
    return re.match(rf"{MEMORY}/(?:{folders})/{re.escape(file_name(user))}[./]", usual_path(path)) is not None


def is_chat_file(path: str) -> bool:
    return is_under(CHATS, path) and path.endswith(CHAT_SUFFIX)


def scope_folder(user: str | None, agent: str | None) -> str:
    """Return the subfolder for a user and an agent, or "" for the shared scope."""
    named = (("users", user), ("agents", agent))
    return "/".join(f"{folder}/{file_name(name)}" for folder, name in named if name)


def file_name(name: str) -> str:
    """Make a file name that is valid everywhere, and unique even if the disk ignores case or accents."""
    if _PLAIN.fullmatch(name) and not _RESERVED.fullmatch(name):
        return name
    bare = "".join(c for c in unicodedata.normalize("NFKD", name.lower()) if not unicodedata.combining(c))
    readable = re.sub(r"[\W_]+", "_", unicodedata.normalize("NFC", bare)).strip("_")[:40]
    return f"{readable or 'x'}+{hashlib.sha256(name.encode(errors='replace')).hexdigest()[:12]}"
