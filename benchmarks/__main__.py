"""Print every figure of docs/performance.md."""

import subprocess
import sys

for name in ("overhead", "growth", "rules", "inbox", "mcp", "notebook", "server"):
    print(f"## {name}\n", flush=True)
    # Each in a process of its own, so that none inherits another's heap or threads.
    subprocess.run([sys.executable, "-m", f"benchmarks.{name}"], check=True)
