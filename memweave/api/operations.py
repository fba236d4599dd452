"""The modules whose operations `MemWeave`'s methods call. A plain search never imports them."""

from memweave.context import builder as builder
from memweave.history import review as review
from memweave.memories import approve as approve
from memweave.memories import conflicts as conflicts
from memweave.memories import delete as delete
from memweave.memories import export as export
from memweave.memories import graph as graph
from memweave.memories import import_logs as import_logs
from memweave.memories import preferences as preferences
from memweave.memories import recovery as recovery
from memweave.memories import remember as remember
from memweave.memories import sessions as sessions
from memweave.memories import update as update
from memweave.memories.store import Store as Store
from memweave.workspace import init as init
