import pytest

from tests.server.dev import DevServer
from tests.server.plain import Site


@pytest.fixture
def site(tmp_path):
    site = Site(tmp_path)
    yield site
    site.ledger.close()


@pytest.fixture(scope="package")
def server(tmp_path_factory):
    pytest.importorskip("langgraph_runtime_inmem", reason="langgraph-cli[inmem] is not installed")
    server = DevServer(tmp_path_factory.mktemp("dev"))
    server.start()
    yield server
    server.stop()
    # The detector is on unless --allow-blocking is given. The inbox would log such an error and try again.
    assert "BlockingError" not in server.log
    assert "Blocking call" not in server.log
