from contextlib import ExitStack

import pytest

from langgraph_approval.mcp import McpServers
from tests.mcp.kit import Wayward
from tests.mcp.protected import Protected
from tests.rig import Rig


@pytest.fixture(autouse=True)
def token_dir(tmp_path, monkeypatch):
    monkeypatch.setenv("APPROVAL_TOKEN_DIR", str(tmp_path / "tokens"))
    return tmp_path / "tokens"


@pytest.fixture
def stack():
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def serve(stack):
    """Makes an `McpServers` that is closed when the test ends."""
    return lambda connections, **options: stack.enter_context(McpServers(connections, **options))


@pytest.fixture
def wayward(tmp_path):
    return Wayward(tmp_path / "wayward")


@pytest.fixture
def site(stack):
    return stack.enter_context(Protected())


@pytest.fixture
def one_rig():
    """For behaviour that does not depend on the way in."""
    return Rig("middleware")
