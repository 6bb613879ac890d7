"""What the host has set for this thread and this run."""

import operator
import threading
import time
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from difflib import get_close_matches
from functools import lru_cache
from typing import Any, Self

from langgraph.types import Command

from langgraph_approval.gate.errors import SetupError
from langgraph_approval.gate.private import Task
from langgraph_approval.gate.state import CHANNELS, GRANTS, KEYS, MODE, PLAN
from langgraph_approval.rules.grants import Period, in_force
from langgraph_approval.rules.ruleset import Rules
from langgraph_approval.rules.words import MODES, Mode, suggest

_RUN_KEYS = ("approval_unattended", "approval_user", "approval_asynchronous")
_VALUE = operator.attrgetter("value")
_CATCHING_UP = threading.Lock()
NEEDS_STATE = (
    f"The graph's state lacks the gate's keys ({', '.join(KEYS)}). "
    "Derive it from ApprovalState, or from ApprovalFields if it is a Pydantic model."
)


@dataclass(slots=True)
class Thread:
    """Read once for each call. Subagents share the one of the call that they run under."""

    id: str | None = None
    has_keys: bool = False
    chosen: str | None = None
    mode_changes: int = 0
    plan: bool = False
    grants: Mapping[str, Any] = field(default_factory=dict)
    new_grants: dict[str, Any] = field(default_factory=dict)
    """Given during this call, and written to the state with its result."""
    unattended: bool = False
    asynchronous: bool = False
    user: str | None = None
    nested: bool = False

    @classmethod
    def of(cls, task: Task | None, above: Self | None = None) -> Self:
        if task is None:
            return above or cls()
        conf = task.conf
        _check_config_keys(tuple(conf))
        channels = list(map(task.channels.get, KEYS))
        has_keys = tuple(map(type, channels)) == CHANNELS
        if not has_keys and (any(channels) or (not above and _was_given_keys(task))):
            raise SetupError(NEEDS_STATE)
        if has_keys and not (above or task.is_root):
            _catch_up(task)
        mode, plan, grants = map(_VALUE, channels) if has_keys else (None, None, None)
        plan, unattended = _flag(PLAN, plan), _flag("approval_unattended", conf.get("approval_unattended"))
        if above:
            # A subagent can be stricter than its caller, never looser.
            return replace(above, plan=above.plan or plan, unattended=above.unattended or unattended, nested=True)
        if server := task.runtime.server_info:
            user = server.user and server.user.identity
        else:
            user = conf.get("approval_user")
        return cls(
            id=task.thread_id,
            has_keys=has_keys,
            chosen=mode and mode["mode"],
            mode_changes=mode["changes"] if mode else 0,
            plan=plan,
            grants=grants or {},
            unattended=unattended,
            asynchronous=_flag("approval_asynchronous", conf.get("approval_asynchronous")),
            user=str(user) if user else None,
        )

    @classmethod
    def from_values(cls, state: Mapping[str, Any], *, chosen: str | None, plan: bool, **run: Any) -> Self:
        """Outside a run: from a thread's state values, with the mode and the plan switch overridden if given."""
        mode = state.get(MODE)
        return cls(
            chosen=chosen or mode,
            mode_changes=getattr(mode, "changes", 0),
            plan=plan or bool(state.get(PLAN)),
            grants=state.get(GRANTS) or {},
            **run,
        )

    def mode(self, rules: Rules) -> Mode:
        """The thread's mode under these rules."""
        if self.chosen is None:
            return rules.mode
        if self.chosen not in MODES:
            raise SetupError(f"Unknown {MODE} {self.chosen!r}. {suggest(self.chosen, MODES)}")
        if self.chosen not in rules.modes:
            return self.chosen
        if self.nested:  # The host chose it for the agent above, whose gate may well offer it.
            return rules.mode
        offered = " or ".join(mode for mode in MODES if mode not in rules.modes)
        raise SetupError(f"The mode {self.chosen} is withheld: {rules.modes[self.chosen]} Set {MODE} to {offered}.")

    def period(self, rules: Rules) -> Period:
        return Period(self.chosen or rules.mode, self.mode_changes)

    def holds(self, grant_id: str, rules: Rules) -> bool:
        return self._in_force(self.new_grants.get(grant_id) or self.grants.get(grant_id), rules)

    def _in_force(self, grant: Mapping[str, Any] | None, rules: Rules) -> bool:
        elsewhere = self.id and grant and grant.get("thread_id", self.id) != self.id
        return not elsewhere and in_force(grant, self.period(rules), time.time())

    def has_ended_grants(self, rules: Rules) -> bool:
        """Whether the oldest grant has ended, as all have after a change of mode."""
        oldest = next(iter(self.grants.values()), None)
        return oldest is not None and not self._in_force(oldest, rules)

    def grants_update(self, rules: Rules) -> dict[str, Any]:
        """The state update that adds the new grants and drops those that have ended."""
        ended = {key: None for key, grant in self.grants.items() if not self._in_force(grant, rules)}
        return {GRANTS: ended | {key: grant | {"thread_id": self.id} for key, grant in self.new_grants.items()}}


def _was_given_keys(task: Task) -> bool:
    """Whether the host set a thread key that this graph would silently drop."""
    given = task.run_input.update if isinstance(task.run_input, Command) else task.run_input
    return isinstance(given, dict) and any(given.get(key) for key in KEYS)


def _catch_up(task: Task) -> None:
    """A subgraph got its copy of the keys when it started. What the host has set since went to the root graph only."""
    with _CATCHING_UP:
        if _CATCHING_UP not in task.run_memo:
            task.run_memo[_CATCHING_UP] = True
            for key, value in task.updates_above():
                if key in KEYS:
                    task.channels[key].update([value])


@lru_cache(maxsize=256)
def _check_config_keys(keys: tuple[str, ...]) -> None:
    for key in keys:
        if key in KEYS:
            raise SetupError(
                f"{key} lasts for the thread, so it is not read from config. Pass it in the graph's input."
            )
        if (
            str(key).startswith("approval")
            and key not in _RUN_KEYS
            and (meant := get_close_matches(key, _RUN_KEYS + KEYS, n=1, cutoff=0.88))
        ):
            raise SetupError(f"Unknown config key {key!r}. Did you mean {meant[0]!r}?")


def _flag(key: str, value: object) -> bool:
    if not isinstance(value, bool | None):
        raise SetupError(f"{key} must be True or False. Got {value!r}.")
    return bool(value)
