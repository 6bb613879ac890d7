"""Gated tools keep what they can do without a gate."""

from typing import Annotated

import pytest
from langchain.tools import ToolRuntime
from langchain_core.messages import ToolMessage
from langchain_core.tools import BaseTool, InjectedToolCallId, StructuredTool, Tool, ToolException, tool
from langchain_core.utils.function_calling import convert_to_openai_tool
from langgraph.config import get_stream_writer
from langgraph.prebuilt import InjectedState
from langgraph.types import Command
from pydantic import BaseModel, Field, field_validator, model_validator

from langgraph_approval import Gate, Rule, grants, resume
from langgraph_approval.testing import call


@tool
def count(
    word: str, state: Annotated[dict, InjectedState], call_id: Annotated[str, InjectedToolCallId], runtime: ToolRuntime
) -> str:
    """Count the messages."""
    return f"{word} {len(state['messages'])} {call_id} {runtime.tool_call_id}"


class Shout(BaseTool):
    name: str = "shout"
    description: str = "Shout."

    def _run(self, text: str, times: int = 1) -> str:
        return text.upper() * times


SIMPLE = Tool(name="echo", description="Echo.", func=lambda text: f"echo {text}")


@pytest.mark.parametrize("original", [count, Shout()], ids=lambda each: each.name)
def test_the_model_is_shown_the_same_schema(original):
    [wrapped] = Gate().wrap([original])
    assert convert_to_openai_tool(wrapped) == convert_to_openai_tool(original)


def test_a_single_string_tool_keeps_its_one_argument():
    [wrapped] = Gate().wrap([SIMPLE])
    assert convert_to_openai_tool(wrapped)["function"]["parameters"]["required"] == ["__arg1"]


def test_injected_arguments_arrive_and_neither_the_model_nor_an_edit_can_set_them(quick_rig):
    script = [{**call("count", word="a", state={"messages": []}), "id": "7"}]
    [request] = quick_rig.make(script, tools=[count]).say()
    assert request.args == {"word": "a"}
    quick_rig.send(request.edit({"word": "b", "state": {"messages": []}, "call_id": "forged"}))
    assert quick_rig.told[0].content.endswith("b 2 7 7")


def test_a_json_schema_tool_gets_its_injected_arguments_and_takes_any_kind_of_string(quick_rig):
    def post(runtime: ToolRuntime, **args):
        quick_rig.ran.append((args, runtime.tool_call_id))

    schema = {"type": "object", "properties": {"text": {"type": "string"}}, "additionalProperties": False}
    made = StructuredTool(name="post", description="Post.", args_schema=schema, func=post)
    [request] = quick_rig.make([{**call("post", text="a"), "id": "7"}], tools=[made]).say()
    quick_rig.send(request.edit({"text": ToolMessage("b", tool_call_id="").text}))
    assert quick_rig.ran == [({"text": "b"}, "7")]


def test_tools_of_other_classes_work(quick_rig):
    requests = quick_rig.make(
        [[call("shout", text="a", times=2), call("echo", __arg1="b")]], tools=[Shout(), SIMPLE]
    ).say()
    quick_rig.send(resume(*(request.approve() for request in requests)))
    assert [message.content for message in quick_rig.told] == ["AA", "echo b"]


def test_an_artifact_survives_a_siblings_pause(rig):
    @tool(response_format="content_and_artifact")
    def chart() -> tuple[str, dict]:
        """Draw a chart."""
        return "drawn", {"points": [1, 2]}

    first, second = rig.make([[call("chart"), call("send", to="a")]], tools=[chart]).say()
    rig.send(first.approve(remember="tool"))
    rig.redeploy().send(second.reject())
    assert rig.told[0].artifact == {"points": [1, 2]} and len(grants(rig.result)) == 1


def test_a_command_result_keeps_its_update_beside_a_grant_and_an_edit_note(rig):
    @tool
    def plan(on: bool, runtime: ToolRuntime) -> Command:
        """Switch plan mode."""
        return Command(
            update={"approval_plan": on, "messages": [ToolMessage("set", tool_call_id=runtime.tool_call_id)]}
        )

    first, second = rig.make([[call("plan", on=False), call("send", to="a")]], tools=[plan]).say()
    rig.send(first.edit({"on": True}, remember="tool"))
    rig.redeploy().send(second.reject())
    assert rig.result["approval_plan"] is True and len(grants(rig.result)) == 1
    assert "edited" in rig.told[0].content and rig.told[0].content.endswith("set")


def test_a_tool_can_stream(quick_rig):
    @tool
    def work() -> str:
        """Work."""
        get_stream_writer()("halfway")
        return "done"

    requests = quick_rig.make([[call("work"), call("work")]], tools=[work]).say()
    assert quick_rig.stream(resume(*(r.approve() for r in requests)), stream_mode="custom") == ["halfway"] * 2


def test_conditions_see_what_the_tools_own_validators_and_defaults_make(quick_rig):
    class Args(BaseModel):
        path: str
        force: bool = True
        state: Annotated[dict, InjectedState]

        @field_validator("path")
        @classmethod
        def lower(cls, value):
            return value.lower()

    remove = tool("remove", args_schema=Args, description="Remove.")(lambda **args: quick_rig.ran.append(args["path"]))
    gate = Gate(tools={"remove": Rule("allow", deny_if=lambda c: c.args == {"path": "/etc", "force": True})})
    quick_rig.make([[call("remove", path="/ETC"), call("remove", path="/TMP")]], gate, [remove]).say()
    assert quick_rig.ran == ["/tmp"]


def test_conditions_see_a_subclasses_defaults_and_a_single_input_under_any_key(quick_rig):
    rules = {
        "shout": Rule("allow", deny_if=lambda c: c.args.get("times")),
        "echo": Rule("allow", deny_if=lambda c: c.args.get("__arg1")),
    }
    quick_rig.make([[call("shout", text="a"), call("echo", query="b")]], Gate(tools=rules), [Shout(), SIMPLE]).say()
    assert ["forbids" in message.content for message in quick_rig.told] == [True, True]


@pytest.mark.parametrize("state", ["allow", "ask"])
def test_a_validator_can_read_an_injected_argument(quick_rig, state):
    class Args(BaseModel):
        number: int
        state: Annotated[dict, InjectedState]

        @model_validator(mode="after")
        def exists(self):
            assert self.number < len(self.state["messages"])
            return self

    show = tool("show", args_schema=Args, description="Show.")(lambda **args: quick_rig.ran.append(args["number"]))
    gate = Gate(tools={"show": state}, on_event=lambda _: None)
    requests = quick_rig.make([[call("show", number=1), call("show", number=9)]], gate, [show]).say()
    for request in requests:
        quick_rig.send(request.approve())
    assert quick_rig.ran == [1] and len(requests) == (state == "ask")


def test_an_edit_is_reported_when_the_result_is_a_message_in_dict_form(quick_rig):
    @tool
    def note(text: str, runtime: ToolRuntime) -> Command:
        """Take a note."""
        return Command(update={"messages": [{"role": "tool", "content": text, "tool_call_id": runtime.tool_call_id}]})

    [request] = quick_rig.make([call("note", text="a")], tools=[note]).say()
    quick_rig.send(request.edit({"text": "b"}))
    assert "edited" in quick_rig.told[0].content


def test_a_default_that_differs_each_time_does_not_void_an_approval(quick_rig):
    numbers = iter(range(100))

    class Args(BaseModel):
        ticket: int = Field(default_factory=lambda: next(numbers))

    book = tool("book", args_schema=Args, description="Book.")(lambda ticket: quick_rig.ran.append("book"))
    [request] = quick_rig.make([call("book")], tools=[book]).say()
    assert quick_rig.send(request.approve()) == [] and quick_rig.ran == ["book"]


def test_a_handled_error_is_not_run_again_when_a_sibling_pauses(quick_rig):
    @tool
    def flaky() -> str:
        """Fail."""
        quick_rig.ran.append("flaky")
        raise ToolException("out of paper")

    flaky.handle_tool_error = True
    first, second = quick_rig.make([[call("flaky"), call("send", to="a")]], tools=[flaky]).say()
    assert quick_rig.send(first.approve()) == [second]
    quick_rig.send(second.reject())
    assert quick_rig.ran == ["flaky"] and quick_rig.told[0].content == "out of paper"
