"""A state machine that drives a real agent and the reference model side by side."""

import copy
from collections import Counter, OrderedDict
from contextlib import nullcontext
from unittest import mock

import pytest
from hypothesis import HealthCheck, Phase, settings, strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command

from langgraph_approval import Gate, Rule, grants, pending, resume
from langgraph_approval.gate import claims
from langgraph_approval.testing import call
from tests.faults.reference import Reference
from tests.faults.trouble import Effects, ToolBroke
from tests.rig import WAYS, Rig, make_tools

ARGUMENT = {"look": "query", "send": "to", "pay": "amount"}
VALUES = {"look": ("q", "r"), "send": ("a", "b"), "pay": (1.0, 2.0)}
CALLS = [(tool, value) for tool in ("send", "pay", "look") for value in VALUES[tool]]
DECISIONS = ("approve", "reject", "edit", "respond", "same_arguments", "tool")
BAD_ANSWERS = (
    "yes",
    {"type": "allow"},
    {"type": "edit", "edited_action": {"args": {}}},
    {"type": "approve", "request_id": "f" * 32},
    {"decisions": [{"type": "approve"}, {"type": "approve"}]},
)

modes = st.sampled_from(["always_ask", "allow_same_arguments", "full_access"])
states = st.sampled_from(["ask", "allow", "disabled", "denied"])
turns = st.lists(st.lists(st.sampled_from(CALLS), min_size=1, max_size=3), min_size=1, max_size=3)
picks = st.integers(0, 7)


def sequences(count):
    """Twelve steps are short enough to read, and shrinking them would take minutes."""
    quiet = {"deadline": None, "database": None, "suppress_health_check": list(HealthCheck)}
    return settings(max_examples=count, stateful_step_count=12, phases=[Phase.generate], **quiet)


def paused(machine):
    return bool(machine.reference.waiting)


class GateMachine(RuleBasedStateMachine):
    setups = tuple((way, is_async) for way in WAYS for is_async in (False, True))
    rig = None

    @initialize(
        data=st.data(),
        durability=st.sampled_from(["async", "sync", "exit"]),
        ids=st.sampled_from(["unique", "reused", "empty"]),
        mode=st.sampled_from([None, "allow_same_arguments"]),
        script=turns,
    )
    def start(self, data, durability, ids, mode, script):
        self.durability, self.ids = durability, ids
        self.reference, self.ran, self.script = Reference(), Effects(), []
        self.requests, self.request_ids, self.answers, self.checkpoints = [], {}, [], {}
        self.rig = Rig(*data.draw(st.sampled_from(self.setups)))
        self.rig.tools = make_tools(self.ran)
        self.rig.make(self.reply)
        self.say(script, mode)

    def teardown(self):
        if self.rig:
            self.rig.close()

    def reply(self, _):
        if not self.script:
            return "Done."
        calls = [call(tool, **{ARGUMENT[tool]: value}) for tool, value in self.script.pop(0)]
        ids = {"unique": lambda _: None, "reused": str, "empty": lambda _: ""}[self.ids]
        return [{**each, "id": ids(position)} for position, each in enumerate(calls)]

    def send(self, given, config=None):
        self.requests = self.rig.send(given, config, durability=self.durability)

    def apply_rules(self):
        deny = Rule("ask", deny_if=lambda _: True)
        tools = {tool: deny if state == "denied" else state for tool, state in self.reference.rules.items()}
        self.rig.gate.rules = Gate(tools=tools).rules

    @rule(script=turns, mode=st.none() | modes)
    def say(self, script, mode):
        """A new message, also in place of an answer."""
        self.script = list(script)
        self.reference.say(script, mode)
        self.send({"messages": [("user", "Go.")], **({"approval_mode": mode} if mode else {})})

    @precondition(paused)
    @rule(choices=st.lists(st.sampled_from(DECISIONS), min_size=3, max_size=3))
    def answer_all(self, choices):
        self.answer(choices)

    @precondition(paused)
    @rule(pick=picks, choice=st.sampled_from(DECISIONS))
    def answer_one(self, pick, choice):
        self.answer([None] * (pick % len(self.requests)) + [choice])

    @precondition(paused)
    @rule(choices=st.lists(st.sampled_from([*BAD_ANSWERS, "approve"]), min_size=1, max_size=3))
    def answer_badly(self, choices):
        self.answer(choices)

    def answer(self, choices):
        commands, decisions = [], {}
        for request, waiting, choice in zip(self.requests, self.reference.waiting, choices, strict=False):
            if choice in DECISIONS:
                value = next(v for v in VALUES[waiting.tool] if (v != waiting.value) == (choice == "edit"))
                decisions[waiting] = choice, value
                commands.append(command_for(request, choice, value))
                self.answers.append((commands[-1], self.reference.turn))
            elif choice is not None:
                commands.append(Command(resume={request.id: choice}))
        self.reference.resume(decisions)
        self.send(resume(*commands))

    @precondition(lambda self: len(self.reference.waiting) == 1)
    @rule()
    def approve_a_tool_that_raises(self):
        [request], turn = self.requests, self.reference.turn
        self.answers.append((request.approve(), turn))
        raises = self.reference.approve_and_fail()
        self.ran.failures = int(raises)
        with pytest.raises(ToolBroke) if raises else nullcontext():
            self.send(request.approve())
        if raises:
            self.send(None)

    @precondition(lambda self: len(self.reference.waiting) == 1)
    @rule()
    def approve_without_an_id(self):
        self.reference.resume({})
        with mock.patch("warnings.warn"):
            self.send(Command(resume={"type": "approve"}))

    @precondition(lambda self: self.answers)
    @rule(pick=picks)
    def repeat_an_answer(self, pick):
        self.reference.resume({})
        self.send(self.answers[-1 - pick % len(self.answers)][0])

    @precondition(lambda self: self.request_ids)
    @rule(pick=picks)
    def approve_a_closed_request(self, pick):
        """One that was rejected, abandoned or replaced, or else one that never was."""
        closed = [each for each in self.request_ids.values() if each not in {r.id for r in self.requests}]
        closed = closed or ["f" * 32]
        self.reference.resume({})
        self.send(Command(resume={closed[-1 - pick % len(closed)]: {"type": "approve"}}))

    @rule(mode=modes)
    def change_mode(self, mode):
        self.reference.set_mode(mode)
        self.reference.resume({})
        self.send(Command(update={"approval_mode": mode}))

    @rule(tool=st.sampled_from(["send", "pay", "look"]), state=states)
    def change_a_rule(self, tool, state):
        self.reference.rules[tool] = state
        self.apply_rules()

    @rule()
    def restart(self):
        """Only the checkpoints survive."""
        claims._finished.clear()
        self.rig.redeploy(Gate())
        self.apply_rules()
        self.reference.resume({})
        self.send(None)

    @precondition(lambda self: self.checkpoints.keys() - {self.reference.turn})
    @rule(pick=picks)
    def fork_at_an_old_pause(self, pick):
        old = [turn for turn in self.checkpoints if turn is not self.reference.turn]
        turn = old[pick % len(old)]
        self.reference.fork(turn)
        self.send(None, self.checkpoints[turn])

    @precondition(lambda self: self.answers)
    @rule(pick=picks, restarted=st.booleans())
    def replay_an_answer_at_its_checkpoint(self, pick, restarted):
        """On a copy of the checkpoints, since where the thread then stands depends on the way in."""
        command, turn = self.answers[-1 - pick % len(self.answers)]
        saver, before, spare = self.rig.saver, len(self.ran), InMemorySaver()
        spare.storage, spare.writes, spare.blobs = copy.deepcopy((saver.storage, saver.writes, saver.blobs))
        with (
            mock.patch.object(self.rig.agent, "checkpointer", spare),
            mock.patch.object(claims, "_finished", OrderedDict() if restarted else claims._finished.copy()),
            mock.patch.object(self, "script", []),
            mock.patch.object(self.rig, "result"),
        ):
            self.rig.send(command, self.checkpoints[turn], durability=self.durability)
        again = Counter(self.ran[before:]) - Counter(self.reference.free_to_repeat(turn))
        assert not again, f"a replay ran {list(again)} again"
        del self.ran[before:]

    @invariant()
    def every_run_has_its_own_approval_or_grant(self):
        ran, permitted = Counter(self.ran), Counter(self.reference.runs)
        assert not ran - permitted, f"{list(ran - permitted)} ran twice, or without an approval or a grant"
        assert not permitted - ran, f"{list(permitted - ran)} should have run"

    @invariant()
    def the_right_requests_are_pending(self):
        snapshot, waiting = self.rig.snapshot, self.reference.waiting
        shown = [(r.tool, r.args[ARGUMENT[r.tool]], "may have run" in (r.notice or "")) for r in self.requests]
        assert shown == [(each.tool, each.value, each.failures > 0) for each in waiting], "wrong requests"
        assert pending(snapshot) == self.requests, "the saved requests differ from those shown"
        for request, each in zip(self.requests, waiting, strict=True):
            assert self.request_ids.setdefault((each, each.failures), request.id) == request.id, "an id changed"
        assert len(set(self.request_ids.values())) == len(self.request_ids), "an id was used twice"
        if waiting:
            self.checkpoints[self.reference.turn] = snapshot.config
        else:
            assert len(grants(snapshot)) == len(self.reference.grants), "wrong grants"

    @invariant()
    def history_is_valid_and_truthful(self):
        """`Rig.send` checks the form of all that the model is given. This adds what it is told."""
        if paused(self):
            return
        messages = self.rig.result["messages"]
        expected = [each.told for each in self.reference.last_results]
        told = [message.text for message in messages[len(messages) - 1 - len(expected) : -1]]
        assert all(part in text for part, text in zip(expected, told, strict=True)), f"told {told}, not {expected}"


def command_for(request, choice, value):
    if choice in ("approve", "reject"):
        return getattr(request, choice)()
    if choice == "edit":
        return request.edit({ARGUMENT[request.tool]: value})
    return request.respond("Done by hand.") if choice == "respond" else request.approve(remember=choice)
