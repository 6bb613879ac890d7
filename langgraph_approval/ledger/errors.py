"""What the ledger refuses."""


class LedgerError(RuntimeError):
    """The ledger's database cannot be used."""


class DecisionError(ValueError):
    """A decision was not recorded."""


class UnknownRequest(DecisionError):
    """No request has this id."""


class RequestClosed(DecisionError):
    """The request was decided, expired or withdrawn first."""


class NotPermitted(DecisionError):
    """This person may not decide this request."""
