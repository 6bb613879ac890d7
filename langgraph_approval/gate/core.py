"""What a gate holds, and what it can say without running anything."""

import inspect
import operator
import warnings
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeVar

from langchain_core.tools import BaseTool

from langgraph_approval.gate.errors import SetupError
from langgraph_approval.gate.thread import Thread
from langgraph_approval.gate.tools import AnyTool, Spec, describe, spec_of
from langgraph_approval.ledger.events import Event
from langgraph_approval.rules.arguments import ArgumentError
from langgraph_approval.rules.call import Call, ToolInfo
from langgraph_approval.rules.grants import grant_id
from langgraph_approval.rules.policy import Policy
from langgraph_approval.rules.profile import Profile, Profiles, is_pattern
from langgraph_approval.rules.rule import Rule, Server
from langgraph_approval.rules.ruleset import Rules
from langgraph_approval.rules.spelling import misspellings, slips
from langgraph_approval.rules.verdict import Verdict, hidden, judge
from langgraph_approval.rules.words import MODES, Mode, State

if TYPE_CHECKING:
    from langgraph_approval.ledger.ledger import Ledger

T = TypeVar("T", bound=AnyTool)
Channel = str | Callable[..., object]
"""Where a role hears of requests: an Apprise URL, or a function that takes the notification."""
_MAX_KNOWN = 10_000


@dataclass(frozen=True, slots=True)
class ModeChoice:
    """One entry of a host's mode menu."""

    name: Mode
    available: bool
    reason: str | None
    """Why it is withheld."""


class GateCore:
    """All of `Gate` but its ways into a graph."""

    def __init__(
        self,
        tools: Mapping[str, State | str | Rule] | None = None,
        *,
        servers: Mapping[str, Server] | None = None,
        default: State = "ask",
        mode: Mode = "always_ask",
        modes: Mapping[Mode, str] | None = None,
        policies: Iterable[Policy] = (),
        channels: Mapping[str, Channel | Sequence[Channel]] | None = None,
        ledger: "Ledger | None" = None,
        agent: str | None = None,
        idless_clients: bool = False,
        on_event: Callable[[Event], object] | None = None,
    ) -> None:
        if not isinstance(tools, Mapping | None):
            raise TypeError(
                "tools= takes a state for each name, as in {'send_email': 'ask'}, not the tools themselves."
            )
        if isinstance(ledger, str):
            raise TypeError("ledger= takes a Ledger, not its URL. Pass ledger=Ledger(url).")
        if inspect.iscoroutinefunction(on_event):
            raise TypeError("on_event cannot be async. Use a plain function; it runs off the event loop.")
        self.ledger = ledger
        self.channels = dict(channels or {})
        self.idless_clients = idless_clients
        self.on_event = on_event
        self.source: Callable[[], Rules] | None = None
        """Gives the current rules of a gate that follows a file or the ledger. It must not block an event loop."""
        self._known: dict[str, Spec] = {}
        self._offered: tuple[tuple[object, ...], list[Any]] = (), []
        given = {"tools": tools or {}, "servers": servers or {}, "modes": modes or {}, "policies": tuple(policies)}
        self.rules = Rules.model_validate({**given, "default": default, "mode": mode, "agent": agent})

    @property
    def rules(self) -> Rules:
        """The rules in force. Assign to change them; calls that are paused keep waiting for their answer."""
        return self.profiles.rules

    @rules.setter
    def rules(self, rules: Rules) -> None:
        if self.ledger is None and any(policy.enforcement != "disabled" for policy in rules.own_policies):
            raise ValueError('Policies need a ledger. Add ledger=Ledger("sqlite:///approvals.db") to the gate.')
        self._profiles = Profiles(rules)

    @property
    def profiles(self) -> Profiles:
        if self.source and (rules := self.source()) is not self._profiles.rules:
            self.rules = rules
        return self._profiles

    @property
    def agent(self) -> str | None:
        return self._profiles.rules.agent

    @property
    def policies(self) -> list[Policy]:
        """The policies that apply to this gate's agent. `is_global` marks those that apply to every agent."""
        return self.rules.own_policies

    @property
    def known_tools(self) -> list[ToolInfo]:
        """The tools that this gate has been shown so far."""
        return [spec.info for spec in list(self._known.values())]

    def modes(self) -> list[ModeChoice]:
        """All three modes, each withheld one with its reason."""
        withheld = self.rules.modes
        return [ModeChoice(mode, mode not in withheld, withheld.get(mode)) for mode in MODES]

    def explain(
        self,
        tool: str | BaseTool | ToolInfo,
        args: Mapping[str, Any] | None = None,
        *,
        mode: Mode | None = None,
        plan: bool = False,
        unattended: bool = False,
        user: str | None = None,
        state: Mapping[str, Any] | None = None,
    ) -> Verdict:
        """What would happen to this call. `state` supplies a thread's mode, plan switch and grants.

        Given a name, it knows the tool's schema and effect only if the gate has been shown that tool.
        """
        if isinstance(tool, BaseTool):
            spec = spec_of(tool)
        else:
            spec = (
                Spec(tool) if isinstance(tool, ToolInfo) else self._known.get(tool) or Spec(self.rules.tool_named(tool))
            )
        thread = Thread.from_values(state or {}, chosen=mode, plan=plan, unattended=unattended, user=user)
        return judge_call(self.profiles, spec, args or {}, thread)

    def offer(self, tools: Sequence[T], gates: Sequence["GateCore"], thread: Thread) -> list[T]:
        """The tools that the model may be told about, under this gate and those of the agents above."""
        thread.mode(self.rules)  # A mode that is withheld or misspelt fails before the model is called.
        # Most turns bring the same tools as the last, and there may be thousands.
        basis = (thread.plan, *(gate.profiles for gate in gates), *tools)
        last_basis, shown = self._offered
        if len(basis) != len(last_basis) or not all(map(operator.is_, basis, last_basis)):
            self.check(tools)
            shown = visible(gates, tools, thread)
            self._offered = basis, shown
        return list(shown)

    def check(self, tools: Iterable[AnyTool]) -> None:
        """Show the gate a set of tools. Raises if two share a name, or if a rule misses one by a typo."""
        specs = [spec for spec, _ in map(describe, tools)]
        for name, count in Counter(spec.info.name for spec in specs).items():
            if count > 1:
                owners = [spec.info.server for spec in specs if spec.info.name == name]
                where = " and ".join(f"server {owner!r}" if owner else "your own code" for owner in owners)
                raise SetupError(f"Two tools are named {name!r}, from {where}. Rename one, or leave it out.")
        rules = self.rules
        problems = list(misspellings(rules, [spec.info for spec in specs]))
        for spec in specs:
            if secret := self.profiles.of(spec.info).secret:
                names = {name for argument in spec.arguments for name in argument.names}
                problems += slips(f"For {spec.info.name}, secret= names", secret, names)
        if problems:
            raise SetupError(" ".join(problems))
        if len(self._known) > _MAX_KNOWN:
            self._known = {}
        self._known |= {spec.info.name: spec for spec in specs}
        if rules.default == "allow":
            for name in sorted(rules.tools.keys() - self._known.keys()):
                if not is_pattern(name) and rules.tools[name].state in ("ask", "disabled"):
                    message = f"The rule for {name!r} names no tool here, and tools without a rule run. Check the name."
                    warnings.warn(message, stacklevel=2)


def judge_call(profiles: Profiles, spec: Spec, args: Mapping[str, Any], thread: Thread) -> Verdict:
    """The verdict on a call that is not being made."""
    try:
        values, invalid = spec.values(args), None
    except ArgumentError as error:
        values, invalid = {}, str(error)
    return verdict(profiles.rules, profiles.of(spec.info), spec, thread, values, invalid)


def verdict(
    rules: Rules, profile: Profile, spec: Spec, thread: Thread, values: Mapping[str, Any], invalid: str | None
) -> Verdict:
    """One gate's verdict on a call in a thread."""

    def granted() -> bool:
        scopes = (None, values) if thread.grants or thread.new_grants else ()
        return any(thread.holds(grant_id(rules.agent, spec.definition, args), rules) for args in scopes)

    call = Call(spec.info.name, values, spec.info.server, rules.agent, thread.user)
    return judge(
        profile,
        call,
        mode=thread.mode(rules),
        plan=thread.plan,
        unattended=thread.unattended,
        invalid=invalid,
        granted=granted,
    )


def visible(gates: Sequence[GateCore], tools: Iterable[T], thread: Thread) -> list[T]:
    return [tool for tool in tools if _shows(gates, tool, plan=thread.plan)]


def _shows(gates: Iterable[GateCore], tool: AnyTool, *, plan: bool) -> bool:
    spec, run_by_provider = describe(tool)
    profiles = [gate.profiles.of(spec.info) for gate in gates]
    if any(hidden(profile, plan=plan) for profile in profiles):
        return False
    if run_by_provider and not all(profile.always_runs for profile in profiles):
        warnings.warn(
            f"The model's provider runs {spec.info.name!r} itself, where it cannot be paused, so it is left out. "
            "Set it to allow or disabled.",
            stacklevel=2,
        )
        return False
    return True


def require_checkpointer(gate: GateCore, tools: Iterable[AnyTool], thread: Thread) -> None:
    """In a graph without a checkpointer: fail before anything runs if one of these tools may have to pause."""
    profiles = gate.profiles
    asks = not thread.unattended and thread.mode(profiles.rules) != "full_access"
    for spec, _ in map(describe, tools):
        profile = profiles.of(spec.info)
        if not hidden(profile, plan=thread.plan) and (profile.enforced or (asks and profile.state == "ask")):
            raise no_checkpointer(spec.info.name)


def no_checkpointer(tool: str) -> SetupError:
    return SetupError(
        f"{tool} may need approval, and pausing for it needs a graph with a checkpointer. "
        "Pass checkpointer=InMemorySaver(), or a durable one, to create_agent() or compile(). "
        "On LangGraph server, run it in a thread."
    )
