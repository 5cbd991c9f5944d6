"""The one error type that crosses layers and transports."""

import os
from typing import Literal

ErrorKind = Literal[
    "invalid_argument",
    "not_found",
    "failed_precondition",
    "unauthenticated",
    "permission_denied",
    "name_in_use",
    "resource_exhausted",
    "unsupported",
    "unavailable",
    "canceled",
    "deadline_exceeded",
    "launch_admission",
    "launch_provider",
    "launch_connect",
    "launch_attach",
    "internal",
]


class ReeveError(Exception):
    """A failure that Reeve can explain. The message says what failed and what to do next."""

    def __init__(self, kind: ErrorKind, message: str) -> None:
        super().__init__(message)
        self.kind: ErrorKind = kind
        self.message = message


def explained(error: Exception) -> ReeveError:
    """Any failure as a typed one, for the edges beyond which no exception may pass."""
    if isinstance(error, ReeveError):
        return error
    if os.environ.get("REEVE_DEBUG"):
        raise error
    if isinstance(error, FileNotFoundError) and _folder_is_gone():
        return ReeveError("failed_precondition", "The current folder has been removed. Change to one that exists.")
    if isinstance(error, OSError):
        return ReeveError("unavailable", f"{error.filename or 'The system reports'}: {error.strerror or error}.")
    return ReeveError("internal", f"Reeve has a bug: {type(error).__name__}. REEVE_DEBUG=1 shows where.")


def _folder_is_gone() -> bool:
    try:
        os.getcwd()
    except FileNotFoundError:
        return True
    return False


class ConfigError(ReeveError):
    """A file or option that the user has to correct."""

    def __init__(self, message: str) -> None:
        super().__init__("invalid_argument", message)


class JournalError(ReeveError):
    """The journal cannot be read or written. Nothing may run until it can, so no layer turns this into a result."""
