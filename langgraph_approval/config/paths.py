"""Whether a path stays inside a folder."""

import os
import re
from collections.abc import Iterable
from pathlib import Path

StrPath = str | os.PathLike[str]
MAX_LENGTH = 4096
_URL = re.compile(r"\s*+(?:file:|[a-z][\w+.-]++://)", re.IGNORECASE)


def within(path: StrPath, folder: StrPath | Iterable[StrPath]) -> bool:
    """Whether the path is this folder, or one of these folders, or lies below it. It need not exist.

    `..` and symbolic links are followed, and a relative path starts at the working directory. A path that cannot be
    vouched for is not within, so name the folders that are safe and not those that are forbidden.
    """
    try:
        return surely_within(path, folder)
    except (ValueError, OSError):
        return False


def surely_within(path: StrPath, folder: StrPath | Iterable[StrPath]) -> bool:
    """The same, but it raises when in doubt, so that a condition takes its stricter side whichever that is."""
    text = os.fspath(path)
    folders = [folder] if isinstance(folder, str | os.PathLike) else folder
    roots = [_resolve(os.path.expanduser(each)) for each in folders]
    if _URL.match(text):
        raise ValueError("it is a URL, not a path")
    # Tools differ: some trim it, some expand `$HOME` or `~`, and some drop `link/..` before the link is followed.
    readings = {text}
    for step in (_trim, os.path.expandvars, os.path.expanduser, os.path.normpath):
        readings |= {step(each) for each in readings if len(each) <= MAX_LENGTH}
    answers = {any(map(_resolve(each).is_relative_to, roots)) for each in readings}
    if len(answers) > 1:
        raise ValueError("the path is inside or outside depending on how the tool reads it")
    return answers.pop()


def _trim(path: str) -> str:
    return path.strip().strip("'\"")


def _resolve(path: str) -> Path:
    if not path or len(path) > MAX_LENGTH:
        raise ValueError(f"a path has 1 to {MAX_LENGTH:,} characters")
    try:
        # Strictly first, because the lenient way stops following links at a loop or at an overlong name.
        return Path(os.path.realpath(path, strict=True))
    except (FileNotFoundError, NotADirectoryError):
        return Path(os.path.realpath(path))
