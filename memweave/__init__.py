"""Long-term memory for AI agents, kept in Markdown."""

__version__ = "2.0.0"

TYPE_CHECKING = False  # importing `typing` would cost a hook more than its search does
if TYPE_CHECKING:
    from memweave.api.exports import *  # noqa: F403
else:

    def __getattr__(name: str) -> object:
        """Import the API on first use, so that a command that a server answers never pays for it."""
        from memweave.api import exports

        public = {key: value for key, value in vars(exports).items() if callable(value)}
        globals().update(public, __all__=[*public, "__version__"])
        if name not in globals():
            raise AttributeError(f"module 'memweave' has no attribute {name!r}")
        return globals()[name]

    def __dir__() -> list[str]:
        return sorted({*__getattr__("__all__"), *globals()})
