import pytest

from tests.faults.trouble import Effects
from tests.rig import make_tools


@pytest.fixture
def rig(quick_rig):
    """Each way in, sync and async, with tools that can be told to raise."""
    quick_rig.ran = Effects()
    quick_rig.tools = make_tools(quick_rig.ran)
    return quick_rig
