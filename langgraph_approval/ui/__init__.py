"""What people see in a terminal, a notebook and a browser."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from langgraph_approval.ui.chat_widget import chat as chat
    from langgraph_approval.ui.settings_widget import settings as settings
else:

    def __getattr__(name: str) -> object:
        # They need the `notebook` extra, which the terminal and the console do without.
        if name not in ("chat", "settings"):
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.{name}_widget"), name)
