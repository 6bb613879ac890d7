"""Where sign-ins are kept."""

import os
import tempfile
from pathlib import Path
from typing import Protocol

from filelock import FileLock
from platformdirs import user_state_path


class Store(Protocol):
    """Its methods block. `ledger.sealed.Sealed` is one too."""

    def get(self, key: str) -> bytes | None: ...
    def put(self, key: str, value: bytes) -> None: ...
    def swap(self, key: str, old: bytes, new: bytes) -> bool: ...
    def delete(self, key: str) -> None: ...


class Files:
    """One file for each key, which only its owner can read."""

    def __init__(self, folder: str | os.PathLike[str] | None) -> None:
        folder = folder or os.environ.get("APPROVAL_TOKEN_DIR")
        self._folder = Path(folder).expanduser() if folder else user_state_path("langgraph-approval") / "mcp"

    def get(self, key: str) -> bytes | None:
        try:
            return (self._folder / key).read_bytes()
        except FileNotFoundError:
            return None

    def put(self, key: str, value: bytes) -> None:
        with self._lock():
            self._write(key, value)

    def swap(self, key: str, old: bytes, new: bytes) -> bool:
        with self._lock():
            if unchanged := self.get(key) == old:
                self._write(key, new)
        return unchanged

    def delete(self, key: str) -> None:
        with self._lock():
            (self._folder / key).unlink(missing_ok=True)

    def _lock(self) -> FileLock:
        self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        return FileLock(self._folder / ".lock", timeout=10, mode=0o600)

    def _write(self, key: str, value: bytes) -> None:
        # A temporary file is private from the start, and a crash cannot leave half of one in place.
        with tempfile.NamedTemporaryFile(dir=self._folder, delete=False) as file:
            file.write(value)
        os.replace(file.name, self._folder / key)
