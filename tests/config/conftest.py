import pytest

from langgraph_approval import Ledger


@pytest.fixture
def write(tmp_path):
    """Write the rule file, and return its path."""

    def write(text):
        path = tmp_path / "approval.yaml"
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return path

    return write


@pytest.fixture
def ledger(tmp_path):
    with Ledger(f"sqlite:///{tmp_path}/ledger.db") as ledger:
        yield ledger
