import os

import pytest
from hypothesis import settings

from tests.postgres import postgres_server, postgres_url  # noqa: F401
from tests.rig import WAYS, Rig

os.environ["LANGSMITH_TRACING"] = "false"

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    """CI installs everything, so there a skip means that something went untested."""
    report = yield
    if report.skipped and os.environ.get("CI") == "true" and not hasattr(report, "wasxfail"):
        report.outcome, report.longrepr = "failed", f"Skipped under CI=true: {report.longrepr}"
    return report


def _rig(param, tmp_path):
    way, timing, *saver = param.split("-")
    rig = Rig(way, timing == "async", tmp_path / "checkpoints.db" if saver == ["sqlite"] else None)
    yield rig
    rig.close()


@pytest.fixture(params=[f"{w}-{t}-{s}" for w in WAYS for t in ("sync", "async") for s in ("memory", "sqlite")])
def rig(request, tmp_path):
    """Each way in, sync and async, on each checkpointer."""
    yield from _rig(request.param, tmp_path)


@pytest.fixture(params=[f"{way}-{timing}" for way in WAYS for timing in ("sync", "async")])
def quick_rig(request, tmp_path):
    """Each way in, sync and async, for behaviour that does not depend on the checkpointer."""
    yield from _rig(request.param, tmp_path)


@pytest.fixture(params=["middleware-sync", "middleware-async"])
def middleware_rig(request, tmp_path):
    yield from _rig(request.param, tmp_path)


@pytest.fixture(params=["sqlite", "postgres"])
def ledger_url(request, tmp_path):
    """An empty database of each kind."""
    if request.param == "sqlite":
        return f"sqlite:///{tmp_path}/ledger.db"
    return request.getfixturevalue("postgres_url")
