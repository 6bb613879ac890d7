"""What the notebook's widgets share: their assets, and actions that the page can await."""

import asyncio
import logging
import re
from collections.abc import Awaitable, Callable, Mapping
from typing import Any

from pydantic import ValidationError

from langgraph_approval.extras import needs_extra
from langgraph_approval.rules.text import shorten, visible
from langgraph_approval.ui.card import ASSETS

with needs_extra("notebook"):
    import anywidget
    import traitlets

logger = logging.getLogger("langgraph_approval")


def script(*modules: str) -> str:
    """The modules as one. A widget's script is loaded from a blob, where relative imports cannot resolve."""
    text = "\n".join((ASSETS / f"{name}.js").read_text("utf-8") for name in ("dom", "kernel", *modules))
    return re.sub(r"^import .*$", "", text, flags=re.MULTILINE)


def synced(default: object) -> Any:
    """A value for the page to draw. Python never reads it back to decide anything."""
    return traitlets.Any(default).tag(sync=True)


def explain(error: BaseException) -> str:
    if isinstance(error, ValidationError):
        text = " ".join(problem["msg"].removeprefix("Value error, ") for problem in error.errors())
    else:
        text = str(error) if type(error) is ValueError else f"{type(error).__name__}: {error}"
    return visible(shorten(text, 2000), keep="\n")


class Widget(anywidget.AnyWidget):
    """Runs the page's actions on the notebook's event loop, and always answers them."""

    _css = "".join((ASSETS / name).read_text("utf-8") for name in ("card.css", "notebook.css"))

    def __init__(self, actions: Mapping[str, Callable[..., Awaitable[object]]]) -> None:
        super().__init__()
        self._actions = actions
        # Messages can arrive on another thread, and an async checkpointer works only on the loop that made it.
        self._loop = asyncio._get_running_loop()
        self._running: set[object] = set()
        self.on_msg(self._receive)

    def static_html(self) -> str:
        """What a saved notebook shows."""
        raise NotImplementedError

    def _repr_mimebundle_(self, **options: Any) -> Any:
        data, metadata = super()._repr_mimebundle_(**options) or ({}, {})
        return data | {"text/html": self.static_html()}, metadata

    def _receive(self, _: object, message: Mapping[str, Any], __: object) -> None:
        future = asyncio.run_coroutine_threadsafe(self._act(message), self._loop or asyncio.get_running_loop())
        self._running.add(future)
        future.add_done_callback(self._running.discard)

    async def _act(self, message: Mapping[str, Any]) -> None:
        self.send({"id": message["id"], "done": False})
        problem: str | None = "It was cancelled."
        try:
            await self._actions[message["action"]](**message["args"])
            problem = None
        except Exception as error:
            logger.debug("The widget's action %r failed.", message["action"], exc_info=True)
            problem = explain(error)
        finally:
            self.send({"id": message["id"], "done": True, "error": problem})
