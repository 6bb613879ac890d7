"""The texts of a policy: checked when the policy is built, and filled in without interpreting the values."""

import re
from collections.abc import Callable, Mapping

from pydantic import AfterValidator

from langgraph_approval.rules.words import suggest

_PART = re.compile(r"\{\{|\}\}|\{([^{}]*)\}|[{}]")


def fill(template: str, values: Mapping[str, Callable[[], str]]) -> str:
    """Replace each `{placeholder}`. Values are computed only if used, since one can be megabytes long."""

    def replace(part: re.Match[str]) -> str:
        if part[0] in ("{{", "}}"):
            return part[0][0]
        if part[1] is None:
            raise ValueError(f"Unmatched {part[0]!r} in the template. Write it twice to show it.")
        name = "_".join(part[1].lower().split())
        if name not in values:
            raise ValueError(f"Unknown placeholder {part[0]} in the template. {suggest(name, values)}")
        return values[name]()

    return _PART.sub(replace, template)


def placeholders(*names: str) -> AfterValidator:
    """Accept a template that uses only these names."""

    def check(template: str) -> str:
        fill(template, dict.fromkeys(names, str))
        return template

    return AfterValidator(check)
