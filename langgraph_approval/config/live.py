"""Keeping a running gate's rules current."""

import asyncio
import logging
import os
import threading
import time
import weakref
from typing import TYPE_CHECKING

from langgraph_approval.config.document import Document
from langgraph_approval.config.errors import Problem, RuleError
from langgraph_approval.config.reading import read_document
from langgraph_approval.rules.ruleset import Rules
from langgraph_approval.rules.spelling import misspellings

if TYPE_CHECKING:
    from langgraph_approval.config.store import RuleStore
    from langgraph_approval.gate.core import GateCore

logger = logging.getLogger("langgraph_approval")

POLL = 0.25
"""Seconds between the watcher's looks."""
SETTLE = 0.05
"""Seconds for which an edited file must stay the same, so that a save in progress is not taken for the whole."""

_followers: "weakref.WeakSet[Follower]" = weakref.WeakSet()
_registry = threading.Lock()


class Follower:
    """A gate's `source`. A thread watches the store, and callers that may block also look for themselves."""

    def __init__(self, store: "RuleStore", gate: "GateCore") -> None:
        self.store = store
        self.problem: str | None = None
        """Why the stored rules are not the ones in force, if they are not."""
        self._gate = weakref.ref(gate)
        self._agent, self._has_ledger = gate.agent, gate.ledger is not None
        self._channels, self._in_code = gate.channels, dict(gate.channels)
        self._roles: set[str] = set()
        self._listed = False
        self._rules = gate.rules
        self._stamp: object = None
        first = store.read()
        first.document.check_agent(self._agent, required=True)
        self._adopt(first.document, first.text)
        self._revision: str | None = first.revision
        self._watch()
        with _registry:
            _followers.add(self)

    def __call__(self) -> Rules:
        if self.store.is_local and asyncio._get_running_loop() is None:
            self.refresh()
        return self._rules

    def check(self, document: Document) -> Rules:
        """The gate's rules under this document. Raises if the gate could not work with them."""
        if self._listed and self._agent not in document.agents:
            raise ValueError(f"Agent {self._agent!r} is running, but is no longer under `agents`. Put it back.")
        rules = document.rules_or_shared(self._agent)
        if not self._has_ledger and any(policy.enforcement != "disabled" for policy in rules.policies):
            raise ValueError('Policies need a ledger. Pass ledger=Ledger("sqlite:///approvals.db") to load_gate().')
        # The gate would raise on these at the model's next turn.
        if (gate := self._gate()) and (slips := list(misspellings(rules, gate.known_tools))):
            raise ValueError(" ".join(slips))
        document.channel_urls()
        return rules

    def refresh(self, *, settled: bool = False) -> None:
        """Take up a change, if there is one. `settled` says that a write has just finished."""
        try:
            stamp = self.store.stamp()
            if stamp != self._stamp:
                with self._lock:
                    self._reload(stamp, settled=settled or not self.store.is_local)
        except Exception as error:  # Unreadable for now, so try again at the next look.
            self._stamp = self._revision = None
            self._complain(error)

    def _reload(self, stamp: object, *, settled: bool) -> None:
        text, revision = self.store.fetch()
        if revision != self._revision:
            if not settled:
                # A file that has only lost its end looks most like a save in progress.
                time.sleep(SETTLE * (6 if text and text != self._text and self._text.startswith(text) else 1))
                if self.store.fetch()[1] != revision:
                    return
            try:
                if not settled and _cut_short(text, self._text):
                    message = "It ends in the middle of a line. If that is meant, end it with a line break."
                    raise RuleError(self.store.name, [Problem(text.count("\n") + 1, message)])
                self._adopt(read_document(text, self.store.name), text)
                logger.log(logging.WARNING if self.problem else logging.INFO, "%s is in force.", self.store.name)
                self.problem = None
            except ValueError as error:
                self._complain(error)
        self._stamp, self._revision = stamp, revision

    def _adopt(self, document: Document, text: str) -> None:
        rules, urls = self.check(document), document.channel_urls()
        # In place and never emptied, because an inbox holds this dict. Channels given in code win.
        self._channels.update(
            {role: each[0] if len(each) == 1 else each for role, each in urls.items()} | self._in_code
        )
        for role in self._roles - urls.keys() - self._in_code.keys():
            self._channels.pop(role, None)
        self._roles, self._listed, self._text = set(urls), self._agent in document.agents, text
        if rules != self._rules:
            self._rules = rules

    def _complain(self, error: Exception) -> None:
        if str(error) != self.problem:
            self.problem = str(error)
            logger.error("%s cannot be used, so the last good rules stay in force. %s", self.store.name, self.problem)

    def _watch(self) -> None:
        self._lock = threading.Lock()
        threading.Thread(target=_poll, args=(weakref.ref(self),), name="approval-rules", daemon=True).start()


def followers_of(store: "RuleStore") -> list[Follower]:
    """Those in this process that follow the same rules, through this store object or another."""
    with _registry:
        alive = list(_followers)
    return [each for each in alive if each.store.address == store.address]


def _cut_short(text: str, whole: str) -> bool:
    """Whether the text is the start of the last good one, and stops inside one of its lines."""
    if not text or text.endswith("\n") or not whole.startswith(text):
        return False
    rest_of_line, line_break, _ = whole[len(text) :].partition("\n")
    return bool(line_break and rest_of_line.strip())


def _poll(reference: "weakref.ref[Follower]") -> None:
    """Holds the follower only while it looks, so the thread ends once the gate is collected."""
    pause = threading.Event().wait
    while not pause(POLL) and (follower := reference()):
        follower.refresh()
        del follower


def _after_fork() -> None:
    """Threads do not survive a fork, and their locks may have been held."""
    global _registry
    _registry = threading.Lock()
    for follower in _followers:
        follower._watch()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
