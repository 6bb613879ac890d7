"""A chat with a gated agent, in a notebook."""

import asyncio
import uuid
from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

from langchain_core.messages import AIMessageChunk
from langchain_core.runnables import RunnableConfig
from langgraph.pregel import Pregel

from langgraph_approval.gate.core import GateCore
from langgraph_approval.gate.errors import SetupError
from langgraph_approval.gate.host import Request, grants
from langgraph_approval.gate.state import GRANTS, KEYS, MODE, PLAN
from langgraph_approval.rules import html
from langgraph_approval.rules.text import shorten, visible
from langgraph_approval.ui import transcript
from langgraph_approval.ui.card import approvals, card_data
from langgraph_approval.ui.conversation import Conversation
from langgraph_approval.ui.runner import Runner
from langgraph_approval.ui.widget import Widget, explain, script, synced

_PAGE = 100
"""Messages shown at first, and added by each "Show earlier"."""
_FRAME = 0.1
"""Seconds between updates while tokens stream."""


def chat(
    agent: Pregel[Any, Any, Any, Any],
    config: RunnableConfig | None = None,
    *,
    context: Any = None,
    gate: GateCore | None = None,
) -> "Chat":
    """A chat with a gated agent, sync or async. Make it a cell's last line, or pass it to `display`.

    Args:
        agent: A compiled graph with a checkpointer and a `messages` key.
        config: Goes to every run. Without a `thread_id`, the chat starts a new thread.
        context: Goes to every run.
        gate: Needed only if the agent's gate is not in a tool node.
    """
    if not isinstance(agent, Pregel) or "messages" not in agent.channels:
        raise TypeError(f"chat() takes a compiled graph whose state has `messages`. Got {type(agent).__name__}.")
    if not agent.checkpointer:
        raise SetupError("A chat needs a checkpointer. Pass checkpointer=InMemorySaver() to create_agent or compile.")
    config = (config or RunnableConfig()).copy()
    config["configurable"] = {"thread_id": uuid.uuid4().hex, **config.get("configurable", {})}
    # A snapshot's config names one checkpoint, and the chat has to follow the thread past it.
    config["configurable"].pop("checkpoint_id", None)
    runner = Runner(agent, config, context)
    if gate:
        runner.gates.insert(0, gate)
    if not runner.gates:
        raise SetupError("No gate was found in this agent. Add ApprovalMiddleware(gate), or pass gate= to chat().")
    return Chat(runner)


class Chat(Widget):
    """`config` names its thread, for use with the agent's own methods."""

    _esm = script("card", "chat")
    # Apart, so that a token does not send the whole conversation again.
    status = synced(None)
    entries = synced(())
    cards = synced(())
    draft = synced("")

    def __init__(self, runner: Runner) -> None:
        self._talk = talk = Conversation(runner, self._show, self._on_chunk)
        actions = (talk.refresh, talk.say, talk.decide, talk.answer, talk.carry_on, talk.stop, talk.change)
        super().__init__({action.__name__: action for action in actions} | {"earlier": self._earlier})
        self.config = runner.config
        self._gate = runner.gates[0]
        self._limit = _PAGE
        self._streamed: Mapping[str, Any] | None = None
        self._tokens: list[str] = []
        self._frame: asyncio.TimerHandle | None = None
        self._cards: dict[object, dict[str, Any]] = {}
        self._show()

    async def say(self, text: str) -> list[Request]:
        """Send a message from code, and return the requests that are pending afterwards."""
        await self._talk.say(text)
        if self._talk.failure:
            raise self._talk.failure
        return self._talk.requests

    def static_html(self) -> str:
        names = {"user": "You", "agent": "Agent", "call": "Call"}
        rows = [(names[entry["role"]], entry.get("label") or shorten(entry["text"], 2000)) for entry in self.entries]
        rows += [("Pending", card["tool"]) for card in self.cards]
        return html.table("Chat (run the notebook to use it)", rows)

    async def _earlier(self) -> None:
        self._limit += _PAGE
        self._show()

    def _on_chunk(self, mode: str, chunk: Any) -> None:
        if mode == "values" and "messages" in chunk:
            self._streamed, self._tokens = chunk, []
            self._show()
        elif mode == "messages" and isinstance(chunk[0], AIMessageChunk):
            self._tokens.append(chunk[0].text)
            self._frame = self._frame or asyncio.get_running_loop().call_later(_FRAME, self._show_draft)

    def _show_draft(self) -> None:
        self.draft, self._frame = transcript.prose("".join(self._tokens)), None

    def _show(self) -> None:
        talk = self._talk
        if not talk.busy:
            self._streamed, self._tokens = None, []
        saved = talk.snapshot.values if talk.snapshot else {}
        state = self._streamed or saved
        messages = state.get("messages", [])
        # Once the run is past the paused step, its requests are over.
        moved_on = len(messages) > len(saved.get("messages", []))
        with self.hold_sync():
            self.entries = transcript.entries(messages[-self._limit :], talk.runner.gates, talk.runner.tools)
            self.cards = self._cards_for([] if moved_on else talk.requests)
            self.draft = transcript.prose("".join(self._tokens))
            self.status = {
                "busy": talk.busy,
                "error": talk.failure and explain(talk.failure),
                "unfinished": talk.unfinished,
                "watch": talk.unfinished or any(request.policy for request in talk.requests),
                "earlier": len(messages) > self._limit,
                "questions": [transcript.question(each, key) for key, each in talk.questions.items() if not moved_on],
                "settings": self._settings(state),
            }

    def _cards_for(self, requests: list[Request]) -> list[dict[str, Any]]:
        """A card is made once. A new notice does not replace it, or a refused edit would lose what was typed."""
        cards: dict[object, dict[str, Any]] = {}
        for request in requests:
            key = request.id, request.waiting, request.decisions, request.remember
            cards[key] = self._cards.get(key) or card_data(request)
            if filed := self._talk.filed.get(request.id):
                cards[key] = cards[key] | {"approvals": approvals(filed) if request.waiting else []}
        self._cards = cards
        return [card | {"key": repr((key, card["approvals"]))} for key, card in cards.items()]

    def _settings(self, state: Mapping[str, Any]) -> dict[str, Any] | None:
        if not all(key in self._talk.runner.agent.channels for key in KEYS):
            return None
        staged, default = self._talk.staged, self._gate.rules.mode
        mode = str(state.get(MODE) or default)
        chosen = staged.get(MODE, mode)
        kept = [grant for grant in grants(state) if chosen == mode and grant.id not in staged.get(GRANTS, ())]
        return {
            "staged": bool(staged) and not self._talk.busy,
            "mode": chosen,
            "modes": [asdict(choice) for choice in self._gate.modes()],
            "plan": staged.get(PLAN, bool(state.get(PLAN))),
            "grants": [{"id": grant.id, "label": visible(grant.label)} for grant in kept],
        }
