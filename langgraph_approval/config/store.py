"""Where rules are kept, and the API that changes them. Its methods block: from async code, use `asyncio.to_thread`."""

import getpass
import hashlib
import os
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from langgraph_approval.config import changes, files
from langgraph_approval.config.document import Document
from langgraph_approval.config.draft import Draft
from langgraph_approval.config.errors import Conflict, RuleError
from langgraph_approval.config.live import Follower, followers_of
from langgraph_approval.config.reading import read_document
from langgraph_approval.rules.policy import Policy
from langgraph_approval.rules.rule import Rule

if TYPE_CHECKING:
    from langgraph_approval.gate.core import GateCore
    from langgraph_approval.ledger.documents import Revision
    from langgraph_approval.ledger.ledger import Ledger

__all__ = ["Conflict", "LedgerRules", "RuleError", "RuleFile", "RuleStore", "Snapshot", "store_of"]


@dataclass(frozen=True, slots=True)
class Snapshot:
    """The rules as they stood at one moment."""

    document: Document
    text: str
    revision: str
    """Pass it with a change, which then fails with `Conflict` if someone else was quicker."""


class RuleStore(ABC):
    """Each change is checked before it is written, keeps comments, and returns the new `Snapshot`.

    Each takes `revision`, to refuse if the rules have changed since then, and `by`, which the ledger records.
    """

    name: str
    """What messages call it."""
    is_local: ClassVar[bool]
    """Whether `stamp` is quick enough to call before each verdict, and a reader can meet a write half done."""

    @property
    @abstractmethod
    def address(self) -> str:
        """Equal for two stores that hold the same rules."""

    @abstractmethod
    def stamp(self) -> object:
        """A cheap value that differs whenever the text may have changed."""

    @abstractmethod
    def fetch(self) -> tuple[str, str]:
        """The text, unchecked, and its revision. Raises `FileNotFoundError` if there is none yet."""

    @abstractmethod
    def _swap(self, text: str, revision: str | None, by: str | None) -> str | None:
        """Write the text and return its revision, if the old one still stands."""

    def read(self) -> Snapshot:
        """Raises `RuleError` if the text has mistakes."""
        text, revision = self.fetch()
        return Snapshot(read_document(text, self.name), text, revision)

    def write(self, text: str, *, revision: str | None = None, by: str | None = None) -> Snapshot:
        """Replace the whole text, be it broken or missing."""
        return self._commit(lambda _: text.removeprefix("\ufeff"), revision, by, create=True)

    def set_tool(
        self,
        tool: str,
        state: str | None,
        *,
        agent: str | None = None,
        server: str | None = None,
        revision: str | None = None,
        by: str | None = None,
    ) -> Snapshot:
        """Set a tool's state, or clear it with None. Its conditions stay. With `server`, name it without the prefix."""
        word = Rule(state).state

        def change(draft: Draft, document: Document) -> None:
            place = changes.section(document, agent)
            if server is not None:
                place = (*place, "servers", server)
                changes.open_server(draft, place)
            changes.set_state(draft, (*place, "tools", tool), "state", word)

        return self._edit(change, revision, by)

    def set_server_default(
        self,
        server: str,
        state: str | None,
        *,
        agent: str | None = None,
        revision: str | None = None,
        by: str | None = None,
    ) -> Snapshot:
        """Set the state of a server's tools that have no rule, or clear it with None."""
        word = Rule(state).state

        def change(draft: Draft, document: Document) -> None:
            changes.set_state(draft, (*changes.section(document, agent), "servers", server), "default", word)

        return self._edit(change, revision, by)

    def put_policy(
        self,
        policy: Policy | Mapping[str, Any],
        *,
        replaces: str | None = None,
        revision: str | None = None,
        by: str | None = None,
    ) -> Snapshot:
        """Add a policy, or replace the one of its name, `agents` included. `replaces` is the old name, to rename."""
        checked = policy if isinstance(policy, Policy) else Policy.model_validate(policy)
        return self._edit(lambda draft, document: changes.put_policy(draft, document, checked, replaces), revision, by)

    def delete_policy(self, name: str, *, revision: str | None = None, by: str | None = None) -> Snapshot:
        return self._edit(lambda draft, document: changes.delete_policy(draft, document, name), revision, by)

    def attach_policy(
        self, name: str, agent: str, attached: bool = True, *, revision: str | None = None, by: str | None = None
    ) -> Snapshot:
        """Attach a policy to an agent, or detach it. Detached from its last agent, it applies to none."""
        return self._edit(lambda draft, old: changes.attach_policy(draft, old, name, agent, attached), revision, by)

    def add_agent(self, agent: str, *, revision: str | None = None, by: str | None = None) -> Snapshot:
        """List a new agent, with the shared rules."""
        return self._edit(lambda draft, _: changes.add_agent(draft, ("agents", agent)), revision, by)

    def _edit(self, change: Callable[[Draft, Document], None], revision: str | None, by: str | None) -> Snapshot:
        def rewrite(text: str) -> str:
            document, draft = read_document(text, self.name), Draft(text, self.name)
            change(draft, document)
            return draft.text

        return self._commit(rewrite, revision, by, create=False)

    def _commit(self, rewrite: Callable[[str], str], revision: str | None, by: str | None, *, create: bool) -> Snapshot:
        saved = None
        while saved is None:  # Losing a race means that another writer got through, so this ends.
            try:
                old, current = self.fetch()
            except FileNotFoundError:
                if not create:
                    raise
                old, current = "", None
            if revision is not None and revision != current:
                raise Conflict(f"{self.name} has changed since it was read. Read it again, and repeat the change.")
            text = rewrite(old)
            document = read_document(text, self.name)
            if text == old and current:
                saved = current
                break
            for follower in followers_of(self):
                follower.check(document)
            saved = self._swap(text, current, by)
        for follower in followers_of(self):
            follower.refresh(settled=True)
        return Snapshot(document, text, saved)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.name!r})"


class RuleFile(RuleStore):
    """Rules in a YAML or JSON file."""

    is_local = True

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.name = os.fspath(path)
        # Links are followed anew each time: Kubernetes updates a mounted file by pointing one elsewhere.
        self.path = Path(path).expanduser().absolute()

    @property
    def address(self) -> str:
        return os.path.realpath(self.path)

    def stamp(self) -> object:
        found = os.stat(self.path)
        # File clocks tick as slowly as every two seconds, so a fresh file can change again and look the same.
        fresh = abs(time.time() - found.st_mtime) < 2
        return object() if fresh else (found.st_ino, found.st_size, found.st_mtime_ns, found.st_ctime_ns)

    def fetch(self) -> tuple[str, str]:
        text, _ = files.read_text(self.path, self.name)
        return text, _digest(text)

    def _swap(self, text: str, revision: str | None, by: str | None) -> str | None:
        path = self.path.resolve()
        with files.locked(path):
            old, encoding = files.read_text(path, self.name) if path.exists() else (None, "utf-8")
            if revision != (None if old is None else _digest(old)):
                return None
            files.replace(path, text.encode(encoding))
        return _digest(text)


class LedgerRules(RuleStore):
    """Rules in the ledger, for several machines. Every revision is kept, with who made it."""

    is_local = False

    def __init__(self, ledger: "Ledger", name: str = "default") -> None:
        from langgraph_approval.ledger.documents import Documents

        if isinstance(ledger, str):
            raise TypeError("LedgerRules takes a Ledger, not its URL. Pass Ledger(url).")
        self.ledger, self._key = ledger, name
        self.name = f"ledger:{name}"
        self._documents = Documents(ledger.database)

    @property
    def address(self) -> str:
        return f"{self.ledger.database.engine.url} {self._key}"

    def history(self, limit: int = 20, *, up_to: int | None = None) -> "list[Revision]":
        """The latest revisions, newest first."""
        return self._documents.history(self._key, limit=limit, up_to=up_to)

    def ever_held(self, text: str) -> bool:
        """Whether any revision has exactly this text."""
        return self._documents.holds(self._key, text)

    def stamp(self) -> object:
        return self._documents.latest(self._key)

    def fetch(self) -> tuple[str, str]:
        for latest in self.history(1):
            return latest.text, str(latest.number)
        raise FileNotFoundError(f"The ledger has no rules named {self._key!r}. Run: langgraph-approval rules push FILE")

    def _swap(self, text: str, revision: str | None, by: str | None) -> str | None:
        number = int(revision or 0) + 1
        return str(number) if self._documents.add(self._key, number, text, by or getpass.getuser()) else None


def store_of(gate: "GateCore") -> RuleStore | None:
    """The store that a gate from `load_gate` follows."""
    return gate.source.store if isinstance(gate.source, Follower) else None


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:24]
