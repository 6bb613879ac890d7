"""Conditions on a call: Python callables, or text that is compiled to one."""

import inspect
from collections.abc import Callable
from typing import Annotated, Any, ClassVar

from pydantic import PlainSerializer, PlainValidator, WithJsonSchema

from langgraph_approval.rules.call import Call
from langgraph_approval.rules.text import quote


class TextCondition:
    """A condition written as text, which keeps its source so that it can be shown and saved."""

    compile: ClassVar[Callable[[str], Callable[[Call], object]]]
    """Set by the package, because the language belongs to `config`, which `rules` may not import."""

    def __init__(self, source: str) -> None:
        self.source = source
        self._evaluate = TextCondition.compile(source)

    def __call__(self, call: Call) -> object:
        return self._evaluate(call)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, TextCondition) and other.source == self.source

    def __hash__(self) -> int:
        return hash(self.source)

    def __repr__(self) -> str:
        return repr(self.source)


def _read(value: Any) -> Any:
    if isinstance(value, str):
        return TextCondition(value)
    if not callable(value):
        raise ValueError(f"A condition is a function of the call, or an expression in quotes. Got {value!r}.")
    if inspect.iscoroutinefunction(value):
        raise ValueError("A condition cannot be async. Use a plain function; it runs off the event loop.")
    return value


def source(condition: Callable[[Call], object]) -> str:
    """The text of a condition, or the name of its function."""
    return condition.source if isinstance(condition, TextCondition) else getattr(condition, "__name__", "function")


Condition = Annotated[
    Callable[[Call], object], PlainValidator(_read), PlainSerializer(source), WithJsonSchema({"type": "string"})
]


def evaluate(name: str, condition: Callable[[Call], object], call: Call, *, on_error: bool) -> tuple[bool, str]:
    """Whether the condition holds, and a clause that says so. `on_error` is the stricter of its two outcomes."""
    label = name if source(condition) == "<lambda>" else f"{name} ({source(condition)})"
    try:
        result = condition(call)
        if inspect.isawaitable(result) or inspect.isgenerator(result):
            raise TypeError(f"it returned a {type(result).__name__}, not true or false")
        holds = bool(result)
    except Exception as error:
        return on_error, f"{label} could not be evaluated ({type(error).__name__}: {quote(str(error))})"
    return holds, f"{label} {'holds' if holds else 'does not hold'}"
