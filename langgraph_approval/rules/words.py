"""The library's vocabulary, and the base of the models that serve both code and rule files."""

import re
from collections.abc import Iterable, Mapping
from datetime import timedelta
from difflib import get_close_matches
from typing import Annotated, Any, Literal, get_args

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, model_validator

State = Literal["allow", "ask", "disabled"]
Mode = Literal["always_ask", "allow_same_arguments", "full_access"]
Effect = Literal["read", "write", "execute"]
Action = Literal["run", "ask", "refuse"]
DecisionType = Literal["approve", "edit", "reject", "respond"]
Remember = Literal["same_arguments", "tool"]
Severity = Literal["low", "medium", "high", "critical"]

STATES: tuple[State, ...] = get_args(State)
"""From the loosest to the strictest."""
MODES: tuple[Mode, ...] = get_args(Mode)
DECISIONS: tuple[DecisionType, ...] = get_args(DecisionType)
SEVERITIES: tuple[Severity, ...] = get_args(Severity)

_LONGEST = timedelta(days=36_500)
_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400}
_DURATION = re.compile(r"(\d+(?:\.\d+)?)\s*(s(?:ec(?:ond)?s?)?|m(?:in(?:ute)?s?)?|h(?:(?:ou)?rs?)?|d(?:ays?)?)\s*")


def suggest(word: object, choices: Iterable[str]) -> str:
    """The remedy for an unknown word: its closest match, or else the choices."""
    choices = list(choices)
    close = get_close_matches(str(word).lower(), choices, n=1)
    return f"Did you mean {close[0]!r}?" if close else f"Use one of: {', '.join(choices)}."


def one_of(noun: str, choices: tuple[str, ...], **synonyms: str) -> BeforeValidator:
    """Accept a word in any letter case, with spaces or hyphens for underscores."""

    def read(value: object) -> str:
        word = re.sub(r"[\s-]+", "_", str(value).strip().lower())
        word = synonyms.get(word, word)
        if word not in choices:
            raise ValueError(f"Unknown {noun} {value!r}. {suggest(word, choices)}")
        return word

    spellings: Any = (*choices, *(word.replace("_", " ").title() for word in synonyms))
    return BeforeValidator(read, json_schema_input_type=Literal[spellings])


def read_duration(value: object) -> timedelta:
    if isinstance(value, timedelta):
        return value
    text = str(value).strip().lower()
    # A bare number is refused: it could be seconds or minutes.
    if not text or _DURATION.sub("", text):
        raise ValueError(f"{value!r} is not a duration. Give its unit, as in 90s, 5m or 1h30m, or use a timedelta.")
    seconds = sum(float(count) * _SECONDS[unit[0]] for count, unit in _DURATION.findall(text))
    if seconds > _LONGEST.total_seconds():
        raise ValueError(f"{value!r} is too long. The most is {_LONGEST.days:,}d.")
    return timedelta(seconds=seconds)


def _listed(value: object) -> object:
    return [value] if isinstance(value, str) else value


StateWord = Annotated[State, one_of("state", STATES, always_allow="allow", needs_approval="ask")]
ModeWord = Annotated[Mode, one_of("mode", MODES)]
EffectWord = Annotated[Effect, one_of("effect", get_args(Effect))]
SeverityWord = Annotated[Severity, one_of("severity", SEVERITIES)]
Decisions = Annotated[
    tuple[Annotated[DecisionType, one_of("decision", DECISIONS)], ...], BeforeValidator(_listed), Field(min_length=1)
]
Duration = Annotated[
    timedelta, Field(gt=timedelta(0), le=_LONGEST), BeforeValidator(read_duration, json_schema_input_type=str)
]
Name = Annotated[str, Field(min_length=1)]
Names = Annotated[tuple[Name, ...], BeforeValidator(_listed, json_schema_input_type=Name | list[Name])]


class Settings(BaseModel):
    """Frozen options, of which a misspelt one is an error with a suggestion."""

    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _known_options(cls, values: Any) -> Any:
        if isinstance(values, Mapping):
            for key in values:
                if key not in cls.model_fields:
                    raise ValueError(f"Unknown option {key!r}. {suggest(key, cls.model_fields)}")
        return values
