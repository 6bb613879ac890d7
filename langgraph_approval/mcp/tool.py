"""A server's tool, which finds its user's connection anew for every call."""

import asyncio
from collections.abc import Callable, Coroutine
from concurrent.futures import Future
from functools import partial
from typing import Any, Literal, Self

from langchain_core.runnables import ensure_config
from langchain_core.tools import BaseTool, ToolException
from langchain_mcp_adapters.tools import _convert_call_tool_result
from mcp import McpError, types
from pydantic import PrivateAttr

from langgraph_approval.gate import schemas, scope
from langgraph_approval.gate.journal import UNASKED
from langgraph_approval.gate.private import Task
from langgraph_approval.gate.running import Repeated
from langgraph_approval.gate.steps import Step, Steps, adrive, drive
from langgraph_approval.gate.thread import Thread
from langgraph_approval.gate.tools import declare
from langgraph_approval.mcp import worker
from langgraph_approval.mcp.errors import NoAnswer, NotSent, SignInNeeded
from langgraph_approval.mcp.names import tool_name
from langgraph_approval.mcp.pause import next_pause
from langgraph_approval.rules.arguments import ArgumentError

Send = Callable[[str | None, types.Tool, dict[str, Any]], Coroutine[Any, Any, types.CallToolResult]]
"""Sends a user's call of the tool with this definition."""


class OutcomeUnknown(Repeated):
    """Makes the gate ask again, saying that the call may have run."""


def current_user() -> str | None:
    """Whose call this is. One that was paused stays its requester's, whoever resumes the run."""
    if (gated := scope.current.get()) is None:
        return Thread.of(Task.of()).user
    record = gated.case.record
    return record.requester if record and record.round != UNASKED else gated.case.thread.user


def _for_the_model(error: ToolException) -> Any:
    return getattr(error, "tool_content", None) or str(error)


class McpTool(BaseTool):
    """Not a `StructuredTool`, which keeps arguments named `config` or `runtime` for itself."""

    response_format: Literal["content", "content_and_artifact"] = "content_and_artifact"

    _server: str = PrivateAttr()
    _send: Send = PrivateAttr()
    _definition: types.Tool = PrivateAttr()
    _check_output: schemas.Validator | None = PrivateAttr(None)

    @classmethod
    def of(cls, server: str, definition: types.Tool, send: Send) -> Self:
        tool = cls(name=tool_name(server, definition.name), description="", handle_tool_error=_for_the_model)
        tool._server, tool._send = server, send
        tool._define(definition)
        return tool

    def follow(self, definition: types.Tool) -> None:
        """Take on a changed definition in place, so that agents that hold this tool judge calls by the new one."""
        if definition != self._definition:
            self._define(definition)

    def _define(self, definition: types.Tool) -> None:
        hints = definition.annotations.model_dump(exclude_none=True) if definition.annotations else {}
        declared = {key: value for key, value in (self.metadata or {}).items() if key == "approval"}
        self.description = definition.description or ""
        self.args_schema = {"properties": {}, **definition.inputSchema}
        # As the adapters lay it out. Only the known hints are taken, since a server can send any other key.
        self.metadata = {key: hints[key] for key in types.ToolAnnotations.model_fields if key in hints} | declared
        declare(self, server=self._server, name_on_server=definition.name)
        self._definition, self._check_output = definition, None

    def _run(self, /, **args: Any) -> Any:
        return drive(self._call(args))

    async def _arun(self, /, **args: Any) -> Any:
        return await adrive(self._call(args))

    def _call(self, args: dict[str, Any]) -> Steps[Any]:
        server, definition, user, gated = self._server, self._definition, current_user(), scope.current.get()
        if user is None and Task.of() is None:  # Invoked directly, it must still honour the user in its config.
            user = ensure_config().get("configurable", {}).get("approval_user")
        record = gated.case.record if gated and gated.case.name == self.name else None
        approved = record is not None and record.stage == "started"
        pause = None
        if gated and approved and not gated.case.thread.unattended:
            pause = partial(next_pause, server, user, self.name)
        waiting = None
        if pause and record and record.entry and not (waiting := pause()):
            raise ToolException(f"The user gave this call up instead of signing in to {server}. The call did not run.")
        try:
            sent = worker.submit(self._send(user, definition, args))
            result = yield Step(partial(_wait, sent), partial(asyncio.wrap_future, sent))
        except NotSent as error:
            if isinstance(error, SignInNeeded) and pause and (waiting := waiting or pause()):
                raise waiting from None
            raise ToolException(f"MCP server {server!r}: {error}. The call did not run.") from None
        except NoAnswer as error:
            message = f"MCP server {server!r}: {error}. The outcome of the call is unknown: it may have run."
            raise (OutcomeUnknown if approved else ToolException)(message) from None
        except McpError as error:
            raise ToolException(f"MCP server {server!r} answered with an error: {error}") from None
        return self._converted(result, definition)

    def _converted(self, result: types.CallToolResult, definition: types.Tool) -> Any:
        if definition.outputSchema and not result.isError:
            check = self._check_output = self._check_output or schemas.validator(definition.outputSchema)
            try:
                check(result.structuredContent or {})
            except ArgumentError:
                result.structuredContent = None  # The tool has run, so the model still gets its text.
        result.content = [_without_audio(block) for block in result.content]
        return _convert_call_tool_result(result)


def _wait(sent: Future[types.CallToolResult]) -> types.CallToolResult:
    try:
        return sent.result()
    finally:
        sent.cancel()  # After Ctrl-C, a call that is still connecting must not go out.


def _without_audio(block: types.ContentBlock) -> types.ContentBlock:
    """The adapters raise on audio, by which time the tool has run."""
    if isinstance(block, types.AudioContent):
        return types.TextContent(type="text", text=f"[Audio ({block.mimeType}), which cannot be passed on.]")
    return block
