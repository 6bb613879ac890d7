"""A real `langgraph dev`, running a copy of examples/server with the graphs of `probe.py` added."""

import json
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import httpx
from langgraph_sdk import get_sync_client

from langgraph_approval import pending
from tests.postgres import free_port

HERE = Path(__file__).parent
EXAMPLE = HERE.parents[1] / "examples" / "server"
OFFLINE = {"LANGGRAPH_NO_VERSION_CHECK": "true", "LANGGRAPH_CLI_NO_ANALYTICS": "1", "LANGSMITH_TRACING": "false"}


def eventually(check, seconds=30):
    """What the check returns once that is true. The server is another process, so its clock cannot be moved."""
    deadline = time.monotonic() + seconds
    while not (result := check()):
        assert time.monotonic() < deadline, "It did not happen in time."
        time.sleep(0.05)
    return result


def script(*turns):
    """Input that makes the probe's model take these turns. Each is a list of `(tool, args)`."""
    return {"messages": [{"role": "user", "content": json.dumps(turns)}]}


class DevServer:
    def __init__(self, folder, jobs=10):
        self.folder, self.port, self._jobs = Path(folder) / "server", free_port(), jobs
        self.url = f"http://127.0.0.1:{self.port}"
        self._clients = {}
        shutil.copytree(
            EXAMPLE,
            self.folder,
            ignore=shutil.ignore_patterns(*(EXAMPLE / ".gitignore").read_text().replace("/", "").split()),
        )
        shutil.copy(HERE / "probe.py", self.folder)
        self.config = json.loads((EXAMPLE / "langgraph.json").read_text())
        self.config["graphs"]["probe"] = "probe:agent"
        self.config["auth"]["path"] = "probe:auth"

    def start(self):
        (self.folder / "langgraph.json").write_text(json.dumps(self.config))
        options = ["--no-browser", "--no-reload", "--port", str(self.port), "--n-jobs-per-worker", str(self._jobs)]
        with open(self.folder.parent / "server.log", "ab") as log:
            self.process = subprocess.Popen(
                [sys.executable, "-m", "langgraph_cli", "dev", *options],
                cwd=self.folder,
                env=os.environ | OFFLINE | {"LOG_COLOR": "false"},
                stdout=log,
                stderr=log,
            )
        try:
            eventually(self._is_up, 120)
        except BaseException:
            self.stop()
            raise

    def _is_up(self):
        assert self.process.poll() is None, self.log[-5000:]
        try:
            return self.http(None).get("/").is_success
        except httpx.TransportError:
            return False

    def stop(self):
        self.process.send_signal(signal.SIGINT)
        try:
            self.process.wait(30)
        finally:
            self.process.kill()
            while self._clients:
                self._clients.popitem()[1].close()

    @property
    def log(self):
        return (self.folder.parent / "server.log").read_text()

    def sdk(self, name):
        if ("sdk", name) not in self._clients:
            self._clients["sdk", name] = get_sync_client(url=self.url, api_key=None, headers=_as(name))
        return self._clients["sdk", name]

    def http(self, name):
        """A client for the routes under /approvals."""
        if ("http", name) not in self._clients:
            self._clients["http", name] = httpx.Client(base_url=f"{self.url}/approvals", headers=_as(name), timeout=60)
        return self._clients["http", name]

    def ask(self, *turns, user="alice", **options):
        """Run the probe in a new thread. Returns the thread's id and the requests that it paused on."""
        thread_id = self.sdk(user).threads.create()["thread_id"]
        return thread_id, pending(self.sdk(user).runs.wait(thread_id, "probe", input=script(*turns), **options))

    def decide(self, request, name="bob", type="approve", **fields):
        return self.http(name).post(f"/api/requests/{request.id}/decision", json={"type": type, **fields})

    def finished(self, thread_id, user="alice"):
        """The thread's messages, once its run has ended."""
        eventually(lambda: self.sdk(user).threads.get(thread_id)["status"] == "idle")
        return self.sdk(user).threads.get_state(thread_id)["values"]["messages"]

    def done(self, **match):
        """What the tools really did."""
        path = self.folder / "done.jsonl"
        lines = map(json.loads, path.read_text().splitlines() if path.exists() else ())
        return [line for line in lines if match.items() <= line.items()]


def _as(name):
    return {"Authorization": f"Bearer {name}-token"} if name else {}
