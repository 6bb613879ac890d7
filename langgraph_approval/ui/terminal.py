"""Answering an agent's requests at a terminal."""

import sys
from collections.abc import Callable
from typing import Any

from langchain_core.runnables import Runnable, RunnableConfig
from langgraph.types import Command

from langgraph_approval.gate.host import Request, pending, resume
from langgraph_approval.rules.text import as_json, json_object, visible


def run_in_terminal(agent: Runnable[Any, Any], inputs: Any, config: RunnableConfig, **options: Any) -> Any:
    """Invoke the agent, ask about each request on standard input, and return the last result.

    It returns early, with the run still paused, when only approvers or a tool's own question can move it on, or when
    the input ends. `options`, such as `context`, go to every `invoke`.
    """
    while True:
        result = agent.invoke(inputs, config, **options)
        requests, answers = pending(result), []
        try:
            for request in requests:
                _show(request)
                if not request.waiting:
                    answers.append(_ask(request))
        except EOFError:
            print("\nThe input ended, so the run stays paused.")
            return agent.invoke(resume(*answers), config, **options) if answers else result
        if not answers:
            return result
        inputs = resume(*answers)


def _show(request: Request) -> None:
    origin = "".join(
        f" [{label}: {name}]" for label, name in (("server", request.server), ("agent", request.agent)) if name
    )
    print(f"\n{visible(request.tool + origin)}")
    for key, value in request.args.items():
        print(f"  {visible(key)}: {as_json(value)}")
    own_text = request.message if request.message != f"Run {visible(request.tool)}?" else None
    for text in filter(None, (own_text, request.reason, request.notice)):
        for line in text.split("\n"):
            print(f"  | {visible(line)}")


def _ask(request: Request) -> Command[Any]:
    choices: dict[str, tuple[str, Callable[[str], Command[Any]]]] = {}
    if "approve" in request.decisions:
        choices["y"] = "yes", lambda _: request.approve()
    choices["n"] = "no", lambda reason: request.reject(reason or None)
    if "edit" in request.decisions:
        choices["e"] = "edit", lambda text: request.edit(request.args | _changes(text))
    if "approve" in request.decisions and request.remember:
        choices["r"] = "remember", lambda _: request.approve(remember="same_arguments")
        choices["a"] = "always", lambda _: request.approve(remember="tool")
    hints = {"n": " <reason>", "r": " these arguments", "a": " for this tool"}
    menu = ", ".join(f"[{key}]{name[1:]}{hints.get(key, '')}" for key, (name, _) in choices.items())
    while True:
        word, _, rest = _read(f"Run it? {menu}: ").partition(" ")
        key = word[:1].lower()
        # "yes but only the first" is not a yes.
        if key in choices and word.lower() in (key, choices[key][0]) and (key in "ne" or not rest):
            try:
                return choices[key][1](rest.strip())
            except ValueError as error:
                print(f"  {visible(str(error))}")


def _changes(text: str) -> dict[str, Any]:
    return json_object(text or _read("The arguments to change, as a JSON object: "))


def _read(prompt: str) -> str:
    line = input(prompt).strip()
    if not sys.stdin.isatty():
        print(visible(line))  # A piped answer is not echoed.
    return line
