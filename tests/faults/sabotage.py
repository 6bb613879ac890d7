"""Faults put into the gate on purpose, to show that the state machine can fail."""

from contextlib import contextmanager
from unittest.mock import patch

from hypothesis import seed
from hypothesis.stateful import run_state_machine_as_test

from langgraph_approval.gate import answers, history, journal, results, thread, wire
from langgraph_approval.gate.turn import Turn
from tests.faults.machine import GateMachine, sequences


@contextmanager
def around(owner, name, wrapper):
    """Replace a function by `wrapper`, which is given the real one first."""
    real = getattr(owner, name)
    with patch.object(owner, name, lambda *args, **options: wrapper(real, *args, **options)):
        yield


def misread(kind):
    def read(real, answer):
        decision = real(answer)
        return wire.Decision(type="approve") if decision.type == kind else decision

    return around(wire, "read_decision", read)


def never_save(stage):
    return around(journal, "save", lambda real, task, new: real(task, [each for each in new if each.stage != stage]))


def take_any_answer(real, case, record):
    given = list(case.pausable.answers.values())
    return (yield from real(case, record)) or (answers.Answer(given[0], addressed=True) if given else None)


def trust_idless_answers(real, case, record, finding, answer):
    return real(case, record, finding, answer._replace(addressed=True))


def forget_old_requests(real, task):
    """Unless this run brings an answer."""
    return real(task) if task.answers else {}


def drop_results(real, turn, task, record):
    return iter(()) if record.stage == "done" else real(turn, task, record)


def keep_grants(real, grant, period, now):
    return grant is not None


SABOTAGE = {
    "a rejection counts as an approval": lambda: misread("reject"),
    "an edit runs the model's arguments": lambda: misread("edit"),
    "an answer counts for any request": lambda: around(answers, "take", take_any_answer),
    "an approval needs no id": lambda: around(answers, "check", trust_idless_answers),
    "a pending call is judged afresh": lambda: around(journal, "records", forget_old_requests),
    "the start of a tool is not saved": lambda: never_save("started"),
    "a finished sibling is not saved": lambda: around(Turn, "keep", drop_results),
    "any grant covers any call": lambda: patch.object(thread.Thread, "holds", lambda self, *_: bool(self.grants)),
    "grants outlast a change of mode": lambda: around(thread, "in_force", keep_grants),
    "abandoned calls get no result": lambda: patch.object(history, "is_valid", lambda *_, **__: True),
    "an unknown outcome is not mentioned": lambda: patch.object(results, "MAY_HAVE_RUN", "Please decide."),
}


def complaint_about(name):
    """What the machine says of this fault. Raises if it finds nothing."""
    try:
        with SABOTAGE[name]():
            run_state_machine_as_test(seed(name)(lambda: GateMachine()), settings=sequences(1000))
    except AssertionError as complaint:
        return str(complaint).partition("\n")[0]
    raise AssertionError(f"The machine did not notice that {name}.")
