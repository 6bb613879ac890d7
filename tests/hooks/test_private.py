"""What the gate assumes of LangGraph's private names. After an upgrade, these fail first and say where."""

import pytest
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.config import get_config
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import Command, interrupt

from langgraph_approval import SetupError
from langgraph_approval.gate import private
from langgraph_approval.gate.private import Task

CONFIG = {"configurable": {"thread_id": "1"}}


def graph(node):
    return StateGraph(MessagesState).add_node("n", node).add_edge(START, "n").compile(checkpointer=InMemorySaver())


def test_a_pause_has_its_own_id_and_what_is_saved_comes_back():
    seen = []

    def node(_):
        task = Task.of()
        seen.append((task.saved("notes"), dict(task.answers), [each.id for each in task.shown()]))
        task.save("notes", ["kept"]).run()
        raise task.pause("name", task.interrupt_id("name"))

    agent = graph(node)
    [pause] = agent.invoke({"messages": []}, CONFIG)["__interrupt__"]
    agent.invoke(Command(resume={pause.id: "yes"}, update={"notes": "forged"}), CONFIG)
    assert pause.id == pause.value and seen == [([], {}, []), (["kept"], {pause.id: "yes"}, [pause.id])]


def test_a_bare_answer_comes_back_until_it_is_erased():
    seen = []

    def node(_):
        task = Task.of()
        seen.append(task.bare_answer())
        if len(seen) == 3:
            task.erase_bare_answer().run()
        raise task.pause("name", None)

    agent = graph(node)
    for given in ({"messages": []}, Command(resume="yes"), None, None):
        agent.invoke(given, CONFIG)
    assert seen == [None, "yes", "yes", None]


def test_a_lane_keeps_its_answers_to_itself():
    answers, got = [], []

    def node(_):
        with Task.of().lane(get_config(), 7, answers):
            got.append(interrupt("in the lane"))
        interrupt("in the task")

    agent = graph(node)
    [first] = agent.invoke({"messages": []}, CONFIG)["__interrupt__"]
    [second] = agent.invoke(Command(resume={first.id: "yes"}), CONFIG)["__interrupt__"]
    assert (answers, got, second.value) == (["yes"], ["yes"], "in the task")


async def test_a_callback_can_find_the_tool_and_whether_it_is_awaited():
    seen = []

    class Spy(BaseCallbackHandler):
        run_inline = raise_error = True

        @property
        def on_tool_start(self):
            awaited = private.callback_is_awaited()
            return lambda *_, **__: seen.append((awaited, *private.starting_tool()[:2]))

    echo = tool("echo", description="Echo.")(lambda text: text)

    async def coroutine(text):
        return text

    echo.coroutine = coroutine
    echo.invoke({"text": "a"}, {"callbacks": [Spy()]})
    await echo.ainvoke({"text": "b"}, {"callbacks": [Spy()]})
    assert seen == [(False, echo, {"text": "a"}), (True, echo, {"text": "b"})]


def test_internals_that_have_moved_fail_closed():
    with pytest.raises(SetupError, match="version of LangGraph"):
        graph(lambda _: Task(get_config()["configurable"] | {"__pregel_call": print})).invoke({"messages": []}, CONFIG)
