"""Turn the scope keywords of a call into filters."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from memweave.api.lifecycle import Openable, with_store
from memweave.core import validation
from memweave.core.filters import Filters, ScopeArguments, make_filters, require_user

if TYPE_CHECKING:
    from memweave.memories.store import Store


class ScopedMethods(Openable):
    def _filters(self, scope: ScopeArguments, **narrowing: Any) -> Filters:
        return require_user(
            self.config.require_user, make_filters(self.config.now(), **known_scope(scope), **narrowing)
        )

    async def _writing(self, scope: ScopeArguments, shared: bool = False) -> Filters:
        async def checked(store: Store) -> Filters:
            await store.check_user(filters := make_filters(self.config.now(), **known_scope(scope)), shared)
            return filters

        return await with_store(self, checked)


def known_scope(scope: ScopeArguments) -> ScopeArguments:
    validation.known_names("this call", scope, ScopeArguments.__annotations__)
    return scope
