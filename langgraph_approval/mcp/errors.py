"""Why a call got no result. What matters most is whether it can have reached the server."""


class NotSent(ConnectionError):
    """The server certainly did not act on the request."""


class SessionEnded(NotSent):
    """The session was over before the request went out, so a new one may take it."""


class Changed(NotSent):
    """The server no longer has the tool as the gate judged it."""


class SignInNeeded(NotSent):
    def __init__(self, message: str, status: int = 401, challenge: str = "") -> None:
        super().__init__(message)
        self.status = status
        self.challenge = challenge
        """The `WWW-Authenticate` header, which says where to sign in and for which scopes."""


class NoAnswer(ConnectionError):
    """The request went out, and nobody knows what became of it."""


def cause(error: BaseException) -> str:
    """One line for an error, which the SDK's task groups may have wrapped."""
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return str(error).partition("\n")[0].rstrip(".") or type(error).__name__
