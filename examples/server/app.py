"""The console, its API and the sweeper."""

import logging
import os

from fastapi import FastAPI
from langgraph_sdk import get_client
from office import gate, ledger

from langgraph_approval import Inbox
from langgraph_approval.server import add_approvals


def announce(notification):
    """Stands in for Slack or mail, which are Apprise URLs such as slack://..."""
    logging.getLogger("office").warning("%s %s", notification.title, notification.link)


inbox = Inbox(
    ledger,
    get_client(),
    channels={"finance": announce, "general": announce},
    console=f"{os.environ['LANGGRAPH_API_URL']}/approvals",
)

app = FastAPI()
add_approvals(app, inbox, gates=[gate])
