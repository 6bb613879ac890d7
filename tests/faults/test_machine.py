"""Random sequences of calls, answers, changes, restarts and replays keep all the promises together."""

import pytest
from hypothesis import seed
from hypothesis.stateful import run_state_machine_as_test

from tests.faults.machine import GateMachine, sequences
from tests.faults.sabotage import complaint_about


@pytest.mark.parametrize(("way", "is_async"), GateMachine.setups)
def test_the_gate_agrees_with_the_reference_model(way, is_async):
    @seed(f"{way}{is_async}")
    class OneSetup(GateMachine):
        setups = ((way, is_async),)

    run_state_machine_as_test(OneSetup, settings=sequences(8))


def test_the_machine_notices_a_broken_gate():
    """`python -m benchmarks.soak sabotage` breaks it in more ways."""
    assert "without an approval" in complaint_about("a rejection counts as an approval")
