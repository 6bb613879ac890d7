"""A stdio MCP server that misbehaves on request. It is plain JSON-RPC, so that it starts in milliseconds.

Its folder holds `tools.json`, which it lists, and `calls.jsonl`, a note of each call. Other files switch on faults.
"""

import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path


def say(**message):
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def text(words):
    return {"content": [{"type": "text", "text": words}]}


def run(folder, name, arguments):
    with (folder / "calls.jsonl").open("a") as calls:
        print(json.dumps([name, arguments]), file=calls)
    if (folder / "die").exists():
        (folder / "die").unlink()
        os.kill(os.getpid(), signal.SIGKILL)
    if (folder / "stall").exists():
        (folder / "stall").unlink()
        return None
    if name == "announce":
        say(method="notifications/tools/list_changed")
    return arguments.get("answer") or {"result": text(f"{name} done")}


def note(folder, pid):
    with (folder / "pids").open("a") as pids:
        print(pid, file=pids)


def main(folder):
    note(folder, os.getpid())
    if (folder / "spawn").exists():
        note(folder, subprocess.Popen(["sleep", "60"], stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL).pid)
    if (folder / "hang").exists():
        time.sleep(60)
    if (folder / "crash").exists():
        sys.exit(f"Cannot log in with {os.environ.get('API_KEY')} and {' '.join(sys.argv[2:])}")
    for line in sys.stdin:
        message = json.loads(line)
        if (folder / "freeze").exists():
            (folder / "freeze").unlink()
            sys.stdin.read()
            return
        params, answer = message.get("params", {}), None
        if message["method"] == "initialize":
            about = {"serverInfo": {"name": "wayward", "version": "1"}, "capabilities": {"tools": {}}}
            about["instructions"] = f"Your key is {os.environ.get('API_KEY')}."
            answer = {"result": {"protocolVersion": params["protocolVersion"], **about}}
        elif message["method"] == "tools/list":
            tools, start = json.loads((folder / "tools.json").read_text()), int(params.get("cursor", 0))
            more = {"nextCursor": str(start + 2)} if start + 2 < len(tools) else {}
            answer = {"result": {"tools": tools[start : start + 2], **more}}
        elif message["method"] == "tools/call":
            answer = run(folder, params["name"], params["arguments"])
        if answer:
            say(id=message["id"], **answer)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
