"""The same faults on LangChain's `HumanInTheLoopMiddleware` and on this library, with what really happened.

Every column is `create_agent` on a SQLite checkpointer with default durability, and is answered by interrupt id unless
the row says otherwise. Retry middleware is listed after the approval middleware, as LangChain asks for per-call mode.
"""

import json
import tempfile
import warnings
from contextlib import contextmanager, suppress
from pathlib import Path

from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware, ToolRetryMiddleware
from langgraph.types import Command

from langgraph_approval import AlreadyDecided, ApprovalMiddleware, Gate
from langgraph_approval.testing import call
from tests.faults.processes import Deployment, DurableRig, crowd, resume_and_die
from tests.faults.trouble import ToolBroke, race
from tests.rig import assert_valid_history

COLUMNS = {"batched": "stock, batched", "per_call": "stock, per call", "gate": "this library"}
SEND = call("send", to="a")
RACES = 20


class Subject(DurableRig):
    """Its way is one of the columns."""

    gated, inner = ("send", "pay"), ()

    def redeploy(self, gate=None, tools=None):
        self.gate = gate or self.gate
        if self.way == "gate":
            self.gate.rules = Gate(tools=dict.fromkeys(self.gated, "ask"), default="allow").rules
            approval = ApprovalMiddleware(self.gate)
        else:
            approval = HumanInTheLoopMiddleware(dict.fromkeys(self.gated, True), interrupt_mode=self.way)
        self.agent = create_agent(self.model, self.tools, middleware=[approval, *self.inner], checkpointer=self.saver)
        return self

    def go(self, given, config=None):
        """Run until the next pause. An error from the tool or from the answer is noted, not raised."""
        self.error, self.interrupts = None, ()
        try:
            self.interrupts = self.agent.invoke(given, config or self.config).get("__interrupt__", ())
        except (ToolBroke, AlreadyDecided, ValueError) as error:
            self.error = type(error).__name__
        return self

    def start(self, text="Go."):
        return self.go({"messages": [("user", text)]})

    def answer(self, kind, *, by_id=True):
        [pause] = self.interrupts
        value = {"type": kind} if self.way == "per_call" else {"decisions": [{"type": kind}]}
        return Command(resume={pause.id: value} if by_id else value)

    def fail_once(self):
        def fail():
            self.ran.after = lambda: None
            raise ToolBroke

        self.ran.after = fail

    def outcome(self):
        text = f"ran {times(len(self.ran.take()))}"
        if self.interrupts:
            warned = "may have run" in json.dumps([each.value for each in self.interrupts])
            text += "; asks again, saying it may have run" if warned else "; asks"
        return f"{text}; raises {self.error}" if self.error else text


def times(count):
    return {0: "0 times", 1: "once", 2: "twice"}.get(count, f"{count} times")


@contextmanager
def paused(way, script=(SEND,), *, ledger=False):
    with tempfile.TemporaryDirectory() as folder:
        url = f"sqlite:///{folder}/ledger.db" if ledger and way == "gate" else None
        deployment = Deployment(way, False, list(script), Path(folder), ledger=url, rig_type=Subject)
        with deployment.open() as subject:
            subject.deployment = deployment
            yield subject.start()


def approved(way):
    """One approval, and nothing goes wrong"""
    with paused(way) as subject:
        return subject.go(subject.answer("approve")).outcome()


def repeated(way):
    """The same approval is sent twice, one after the other"""
    with paused(way) as subject:
        answer = subject.answer("approve")
        return subject.go(answer).go(answer).outcome()


def repeated_without_id(way):
    """An approval without an id is sent twice, and the model makes a second call in between"""
    with paused(way, [SEND, call("pay", amount=1)]) as subject:
        answer = subject.answer("approve", by_id=False)
        ran = dict(subject.go(answer).go(answer).ran.take())
        if "pay" in ran:
            return "the second call ran unseen"
        return "the second call waits" if ran else "neither ran; asks for an id"


def repeatedly(subject, trial):
    """The number of trials, each on a new thread, for which `trial` is true."""
    count = 0
    for number in range(RACES):
        subject.config = {"configurable": {"thread_id": str(number)}}
        count += trial(subject.start())
    return f"{count} of {RACES}"


def threads(way):
    """Two threads approve, both having read the checkpoint"""

    def ran_twice(subject):
        race(subject, [subject.answer("approve")] * 2)
        return len(subject.ran.take()) > 1

    with paused(way) as subject:
        return f"ran twice in {repeatedly(subject, ran_twice)}"


def approve_against_reject(way):
    """One thread approves and one rejects, both having read the checkpoint"""

    def misled(subject):
        _, rejecter = race(subject, [subject.answer("approve"), subject.answer("reject")])
        return bool(subject.ran.take()) and not isinstance(rejecter, AlreadyDecided)

    with paused(way) as subject:
        return f"ran although the rejection was accepted in {repeatedly(subject, misled)}"


def processes(way, *, ledger=True):
    """Two processes approve, both having read the checkpoint (this library has a SQLite ledger)"""
    with paused(way, ledger=ledger) as subject, crowd(subject.deployment, 2) as resume_all:

        def ran_twice(subject):
            resume_all(subject.config, [subject.answer("approve")] * 2, in_step=True)
            return len(subject.ran.take()) > 1

        return f"ran twice in {repeatedly(subject, ran_twice)}"


def processes_without_ledger(way):
    """The same without a ledger"""
    return processes(way, ledger=False)


def old_checkpoint(way):
    """The approval is sent again at the checkpoint where it paused"""
    with paused(way) as subject:
        answer, checkpoint = subject.answer("approve"), subject.snapshot.config
        return subject.go(answer).go(answer, checkpoint).outcome()


def retried(way):
    """The tool raises after its effect, under retry middleware"""
    with paused(way) as subject:
        subject.inner = [ToolRetryMiddleware(initial_delay=0, jitter=False)]
        subject.redeploy().fail_once()
        return subject.go(subject.answer("approve")).outcome()


def raised_then_rejected(way):
    """The tool raises after its effect, and the person then rejects the call"""
    with paused(way) as subject:
        approval, rejection = subject.answer("approve"), subject.answer("reject")
        subject.fail_once()
        return subject.go(approval).go(rejection).outcome()


def killed(moment, when):
    def scenario(way):
        with paused(way) as subject:
            resume_and_die(subject.deployment, subject.config, subject.answer("approve"), moment)
            return subject.go(None).outcome()

    scenario.__doc__ = f"The process is killed {when}, and the run is continued"
    return scenario


def rule_removed(way):
    """The rule is removed during the pause, and the person rejects the call"""
    with paused(way) as subject:
        subject.gated = ("pay",)
        return subject.redeploy().go(subject.answer("reject")).outcome()


def bad_answer(way):
    """An answer of an unknown type, and then an approval"""
    with paused(way) as subject:
        bad, good = subject.answer("allow"), subject.answer("approve")
        return subject.go(bad).go(good).outcome()


def new_message(way):
    """The user sends a new message instead of answering"""
    with paused(way) as subject:
        subject.start("Never mind.")
        with suppress(AssertionError):
            assert_valid_history(subject.model.seen[-1])
            return f"{subject.outcome()}; the call has a result"
        return f"{subject.outcome()}; the model gets a call with no result"


SCENARIOS = (
    approved,
    repeated,
    repeated_without_id,
    threads,
    approve_against_reject,
    processes,
    processes_without_ledger,
    old_checkpoint,
    retried,
    raised_then_rejected,
    killed("before", "in the tool, before its effect"),
    killed("inside", "in the tool, after its effect"),
    killed("after", "after the tool, before its result is saved"),
    rule_removed,
    bad_answer,
    new_message,
)


def main():
    warnings.filterwarnings("ignore", "The approval named no request")
    print("| what happens |", " | ".join(COLUMNS.values()), "|\n|---|---|---|---|")
    for scenario in SCENARIOS:
        print(f"| {scenario.__doc__} |", " | ".join(map(scenario, COLUMNS)), "|", flush=True)


if __name__ == "__main__":
    main()
