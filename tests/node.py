"""npm packages for tests, installed once into a cache outside the repository."""

import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

_PINNED = re.compile(r"(?P<name>(@[\w.-]+/)?[\w.-]+)@\d+\.\d+\.\d+\S*")


def npm_package(spec: str) -> Path:
    """The folder of `name@1.2.3`. It lies in a `node_modules` folder, beside its dependencies."""
    pinned = _PINNED.fullmatch(spec)
    if not pinned:
        raise ValueError(f"{spec!r} is not pinned. Write name@1.2.3.")
    npm = shutil.which("npm")
    if not (npm and shutil.which("node")):
        pytest.skip("Node is not installed")
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "langgraph-approval-tests"
    prefix = cache / spec.replace("/", "+")
    if not prefix.exists():
        cache.mkdir(parents=True, exist_ok=True)
        # Each worker installs on its own and renames, so none ever sees half a package.
        with tempfile.TemporaryDirectory(dir=cache) as scratch:
            staged = Path(scratch) / "package"
            options = ["--prefix", str(staged), "--ignore-scripts", "--no-audit", "--no-fund", "--loglevel=error"]
            subprocess.run([npm, "install", *options, spec], check=True, stdout=subprocess.DEVNULL)
            try:
                staged.rename(prefix)
            except OSError:
                if not prefix.exists():
                    raise
    return prefix / "node_modules" / pinned["name"]
