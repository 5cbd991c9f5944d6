"""Failures as JSON-RPC errors. The message is for the person, and the data is the failure as every surface sends it."""

import msgspec
from acp import RequestError

from reeve.core.errors import ReeveError
from reeve.core.launch import Failure, LaunchError

PARSE_ERROR, INVALID_REQUEST, NO_METHOD, _INTERNAL = -32700, -32600, -32601, -32603
_CODES = {"invalid_argument": -32602, "not_found": -32002, "canceled": -32800}


def rpc_error(error: ReeveError | Failure, *, code: int | None = None, in_detail: bool = False) -> RequestError:
    """`in_detail` is for an answer to the person's own prompt, who reads it at this machine as at its terminal."""
    failure = Failure.of(error) if isinstance(error, ReeveError) else error
    said = error.detail if in_detail and isinstance(error, LaunchError) and error.detail else failure.message
    if failure.launch:
        said += f"\n{failure.launch.remedy}"
    return RequestError(code or _CODES.get(failure.kind, _INTERNAL), said, msgspec.to_builtins(failure))
