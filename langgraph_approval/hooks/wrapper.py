"""The way in that travels with the tools."""

from collections.abc import Sequence
from functools import partial
from typing import Any, Self

from langchain_core.messages import ToolCall, ToolMessage
from langchain_core.runnables import RunnableConfig, ensure_config
from langchain_core.tools import BaseTool, Tool
from pydantic import Field, SkipValidation

from langgraph_approval.gate import scope
from langgraph_approval.gate.case import Case
from langgraph_approval.gate.core import GateCore, require_checkpointer
from langgraph_approval.gate.entry import from_tool_node, seat, surroundings
from langgraph_approval.gate.lifecycle import live
from langgraph_approval.gate.private import Task
from langgraph_approval.gate.steps import Step, Steps, adrive, drive
from langgraph_approval.gate.tools import spec_of
from langgraph_approval.gate.turn import locate

_SHARED = ("name", "description", "args_schema", "return_direct", "response_format", "tags", "metadata", "extras")


class GatedTool(BaseTool):
    """Looks like its tool to the model and to `ToolNode`, and passes the gate however it is called."""

    model_config = BaseTool.model_config | {"defer_build": True}

    tool: SkipValidation[BaseTool] = Field(exclude=True)
    gates: SkipValidation[tuple[Any, ...]] = Field(exclude=True, repr=False)
    fellows: SkipValidation[Sequence[BaseTool]] = Field(exclude=True, repr=False)
    """The tools that were wrapped with it."""

    @classmethod
    def around(cls, tool: BaseTool, gate: GateCore, fellows: Sequence[BaseTool]) -> Self:
        tool, gates = unwrap(tool)
        fields = {name: getattr(tool, name) for name in _SHARED}
        if isinstance(tool, Tool) and tool.args_schema is None:  # LangChain knows its one argument by its class.
            fields["args_schema"] = spec_of(tool).schema
        return cls(tool=tool, gates=(gate, *gates), fellows=fellows, **fields)

    # ToolNode looks for injected arguments in these three.
    @property
    def func(self) -> Any:
        return getattr(self.tool, "func", None)

    @property
    def coroutine(self) -> Any:
        return getattr(self.tool, "coroutine", None)

    def get_input_schema(self, config: RunnableConfig | None = None) -> Any:
        return self.tool.get_input_schema(config)

    def invoke(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> Any:
        return drive(self._steps(input, config, kwargs))

    async def ainvoke(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> Any:
        return await adrive(self._steps(input, config, kwargs))

    def run(self, tool_input: Any, *_: Any, **kwargs: Any) -> Any:
        return self.invoke(*self._as_invoke(tool_input, kwargs))

    async def arun(self, tool_input: Any, *_: Any, **kwargs: Any) -> Any:
        return await self.ainvoke(*self._as_invoke(tool_input, kwargs))

    def _run(self, **kwargs: Any) -> Any:
        return self.invoke(kwargs)

    def _as_invoke(self, given: Any, options: dict[str, Any]) -> tuple[Any, RunnableConfig]:
        config = ensure_config(options.get("config"))
        config["callbacks"] = options.get("callbacks") or config["callbacks"]
        call_id = options.get("tool_call_id")
        return given if call_id is None else ToolCall(name=self.name, args=given, id=call_id, type="tool_call"), config

    def _steps(self, given: Any, config: RunnableConfig | None, options: dict[str, Any]) -> Steps[Any]:
        spec = spec_of(self.tool)
        is_call = isinstance(given, dict) and given.get("type") == "tool_call"
        all_args = given["args"] if is_call else given
        call = ToolCall(name=self.name, args=spec.own_args(all_args), id=given["id"] if is_call else None)
        in_node = config is not None and from_tool_node(call, config)
        own_config = config if config is not None and in_node else ensure_config(config)

        injected = spec.injected_args(all_args)

        def execute(args: dict[str, Any]) -> Step:
            sent = given if args is call["args"] else {**given, "args": args | injected} if is_call else args | injected
            return Step(*(partial(run, sent, own_config, **options) for run in (self.tool.invoke, self.tool.ainvoke)))

        task, above = Task.of(own_config), scope.current.get()
        if above and above.awaits(call, task) and set(self.gates) <= set(above.case.gates):
            return (yield execute(call["args"]))  # The middleware or the node has applied these gates already.
        parent = scope.parent_of(task)
        gates, thread = surroundings(self.gates, task, parent)
        if task and not task.checkpointer:
            require_checkpointer(self.gates[0], self.fellows, thread)
        case = Case(
            call=call,
            injected=lambda: injected,
            spec=spec,
            gates=gates,
            config=own_config,
            task=task,
            thread=thread,
            parent=parent,
            run=scope.in_scope(execute, direct=True),
            # Only a ToolNode knows what to do with a result that carries a grant.
            messages_key=locate(task, call)[0] if task and in_node and thread.has_keys else None,
        )
        seat(case, lambda tool: parent is not None or isinstance(tool, GatedTool))
        result = yield from live(case)
        return result.content if isinstance(result, ToolMessage) and not (is_call or case.as_asked) else result


def unwrap(tool: BaseTool) -> tuple[BaseTool, tuple[GateCore, ...]]:
    """The tool itself, and the gates that it travels with."""
    return (tool.tool, tool.gates) if type(tool) is GatedTool else (tool, ())
