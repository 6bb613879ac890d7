"""A rule file's bytes: read in the encoding they were saved in, and replaced all at once."""

import json
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from langgraph_approval.config.errors import Problem, RuleError
from langgraph_approval.config.reading import MAX_BYTES, TOO_LARGE
from langgraph_approval.extras import needs_extra

_PATIENCE = 10
"""Seconds to wait for another writer."""


def read_text(path: Path, name: str) -> tuple[str, str]:
    """The text and its encoding."""
    with path.open("rb") as file:
        data = file.read(MAX_BYTES + 1)
    if len(data) > MAX_BYTES:
        raise RuleError(name, [TOO_LARGE])
    encoding = json.detect_encoding(data)  # YAML and JSON tell UTF-8, -16 and -32 apart in the same way.
    try:
        return data.decode(encoding), encoding
    except UnicodeDecodeError as error:
        line = data[: error.start].count(b"\n") + 1
        raise RuleError(name, [Problem(line, "This is not UTF-8 or UTF-16 text. Save the file as UTF-8.")]) from None


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Take turns with other writers. The lock is on a file beside it, because the file itself gets replaced."""
    with needs_extra("rules"):
        from filelock import FileLock
    with FileLock(path.with_name(f".{path.name}.lock"), timeout=_PATIENCE):
        yield


def replace(path: Path, data: bytes) -> None:
    """Readers see the old bytes or the new, also after a crash. The file keeps its permissions and its owner."""
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=f".{path.name}.") as folder:
        draft = Path(folder, path.name)
        with draft.open("wb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        with suppress(FileNotFoundError):
            old = path.stat()
            if not os.access(path, os.W_OK):
                raise PermissionError(f"{path} is read-only. Make it writable, or edit it where it comes from.")
            shutil.copymode(path, draft)
            with suppress(PermissionError, AttributeError):  # Only root may give a file away, and Windows has no chown.
                os.chown(draft, old.st_uid, old.st_gid)
        draft.replace(path)
