"""Telling a role that a request waits for it."""

import asyncio
import inspect
import logging
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlencode

from langgraph_approval.extras import needs_extra
from langgraph_approval.gate.core import Channel
from langgraph_approval.inbox.resumer import backoff
from langgraph_approval.ledger.ledger import Ledger
from langgraph_approval.ledger.outbox import Letter
from langgraph_approval.ledger.request import GENERAL, PolicyRequest
from langgraph_approval.rules.arguments import digest
from langgraph_approval.rules.text import shorten, visible

logger = logging.getLogger("langgraph_approval")

Channels = Mapping[str, Channel | Sequence[Channel]]
GENERAL_KEY = "general"
"""The key in `channels` for requests that name no role."""

_MARKUP = re.compile(r"[<>`]|(?<=\])\(|(?<!\w)@")


@dataclass(frozen=True, slots=True)
class Notification:
    """What a channel is given. Secret arguments are masked throughout."""

    request: PolicyRequest
    role: str | None
    title: str
    body: str
    link: str | None
    """Opens the request in the console. It never decides."""


def _inert(text: str, keep: str = "") -> str:
    """Chat services read tags, links and mentions even in plain text. Full-width forms look alike and do nothing."""
    return _MARKUP.sub(lambda mark: chr(ord(mark[0]) + 0xFEE0), visible(text, keep=keep))


def compose(request: PolicyRequest, role: str, console: str | None) -> Notification:
    link = console and f"{console.rstrip('/')}/?{urlencode({'request': request.id})}"
    facts = {
        "Policy": f"{request.policy} ({request.severity})",
        "Agent": request.agent,
        "Requested by": request.requester,
        "Note": request.notice,
        "Expires": f"{request.expires_at:%Y-%m-%d %H:%M} UTC",
        "Request": request.id,
    }
    # The facts and the link come first, so that no argument can pass itself off as one.
    lines = [*(f"{name}: {_inert(value)}" for name, value in facts.items() if value), *([link] if link else [])]
    text = _inert(shorten(request.description, 1500), keep="\n")
    title = f"Approval needed: {_inert(shorten(request.tool, 100))}"
    return Notification(request, role or None, title, "\n".join([*lines, "", text]), link)


class Notifier:
    """Delivers from the ledger's outbox. It blocks, so it runs in a worker thread."""

    def __init__(self, ledger: Ledger, channels: Channels, console: str | None) -> None:
        self._ledger, self._channels, self._console = ledger, channels, console
        for key in channels:
            for channel in self._of(key):
                if isinstance(channel, str):
                    _apprise(channel, key)

    @property
    def keys(self) -> list[str]:
        return list(self._channels)

    def _of(self, key: str) -> Sequence[Channel]:
        given = self._channels.get(key, ())
        return [given] if isinstance(given, str) or callable(given) else given

    def deliver(self, key: str) -> None:
        """Send what is due for one key of `channels`."""
        for role in (key, GENERAL) if key == GENERAL_KEY else (key,):
            while letter := self._ledger.outbox.take(role):
                self._send(letter, key)

    def _send(self, letter: Letter, key: str) -> None:
        request = self._ledger.requests.find(letter.request_id)
        delivered, failed = set(letter.delivered), False
        for number, channel in enumerate(self._of(key), 1):
            # A URL holds a token, so only its digest is stored and only its number is logged.
            name = digest(channel) if isinstance(channel, str) else str(number)
            if request is None or request.status != "open" or name in delivered:
                continue
            try:
                _call(channel, compose(request, letter.role, self._console), key)
                delivered.add(name)
            except Exception as error:
                failed = True
                logger.warning(
                    "Channel %d of %r failed (%s) and will be tried again.", number, key, type(error).__name__
                )
        if failed:
            self._ledger.outbox.retry(letter, delivered, backoff(letter.attempts))
        else:
            self._ledger.outbox.done(letter)


def _call(channel: Channel, notification: Notification, key: str) -> None:
    if not isinstance(channel, str):
        if inspect.iscoroutine(result := channel(notification)):
            asyncio.run(result)
    elif not _apprise(channel, key).notify(title=notification.title, body=notification.body, body_format="text"):
        raise ConnectionError


def _apprise(url: str, key: str) -> Any:
    with needs_extra("notify"):
        import apprise
    sender = apprise.Apprise()
    if not sender.add(url):
        raise ValueError(f"A channel of {key!r} is not an Apprise URL, such as mailtos://... or slack://...")
    return sender
