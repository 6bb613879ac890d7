"""A scripted chat model, to test your own rules and to run examples without an API key."""

import copy
import uuid
from collections.abc import Callable, Sequence
from typing import Any

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, BaseMessage, ToolCall
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.runnables import Runnable
from pydantic import Field, SkipValidation

from langgraph_approval.gate.tools import describe

__all__ = ["ScriptedModel", "call"]

Reply = str | ToolCall | Sequence[ToolCall] | AIMessage
Script = Sequence[Reply] | Callable[[list[BaseMessage]], Reply]


def call(tool: str, /, **args: Any) -> ToolCall:
    """A tool call for a script."""
    return ToolCall(name=tool, args=args, id=None)


class ScriptedModel(BaseChatModel):
    """Gives the replies of its script in turn: a text, a `call(...)`, a list of parallel calls, or a whole message.

    It finds its place by counting its own messages in the conversation, so one model serves many threads and survives a
    restart. Past the end it says "Done.". A function from the messages to a reply can stand in for the list.
    """

    script: SkipValidation[Script]
    seen: list[list[BaseMessage]] = Field(default_factory=list, repr=False)
    """The messages that it was given on each of its latest turns."""
    offered: list[list[str]] = Field(default_factory=list, repr=False)
    """The names of the tools that were bound on each of those turns."""

    def __init__(self, script: Script = (), **options: Any) -> None:
        super().__init__(**{"script": script, **options})

    @property
    def _llm_type(self) -> str:
        return "scripted"

    def bind_tools(self, tools: Sequence[Any], **_: Any) -> Runnable[Any, AIMessage]:
        return self.bind(offered=[getattr(tool, "name", None) or describe(tool)[0].info.name for tool in tools])

    def _generate(self, messages: list[BaseMessage], *_: Any, offered: Sequence[str] = (), **__: Any) -> ChatResult:
        self.seen.append(list(messages))
        self.offered.append(list(offered))
        del self.seen[:-100], self.offered[:-100]
        if callable(self.script):
            reply = self.script(messages)
        else:
            turn = sum(message.type == "ai" for message in messages)
            reply = self.script[turn] if turn < len(self.script) else "Done."
        return ChatResult(generations=[ChatGeneration(message=_message(reply))])

    async def _agenerate(self, messages: list[BaseMessage], *_: Any, **options: Any) -> ChatResult:
        return self._generate(messages, **options)


def _message(reply: Reply) -> AIMessage:
    if isinstance(reply, AIMessage):
        return reply.model_copy(deep=True)
    if isinstance(reply, str):
        return AIMessage(reply)
    calls: list[ToolCall] = copy.deepcopy([reply] if isinstance(reply, dict) else list(reply))
    for each in calls:
        if each.get("id") is None:
            each["id"] = f"call_{uuid.uuid4().hex[:24]}"
    return AIMessage("", tool_calls=calls)
