"""The errors that the SDK raises, and the one that a handler may raise."""

from typing import cast

import grpc
from google.rpc.error_details_pb2 import ErrorInfo
from google.rpc.status_pb2 import Status
from grpc import StatusCode

from .v1.types_pb2 import Failure

# gRPC reports a connection that broke mid-call under any of these codes.
_BROKEN = (StatusCode.UNKNOWN, StatusCode.INTERNAL, StatusCode.CANCELLED)


class PermanentError(Exception):
    """Raised by a handler to suspend the thread now. Any other exception is retried first."""


class ThreadleError(Exception):
    """A call failed. Branch on `code` and `reason`, never on the text."""

    def __init__(self, code: StatusCode, message: str, reason: str = "", hint: str = "") -> None:
        super().__init__(code, message, reason, hint)
        self.code = code
        self.message = message
        self.reason = reason
        """Such as `THREAD_NOT_FOUND`. Empty if the error did not come from a service."""
        self.hint = hint
        """What to try, or empty."""

    def __str__(self) -> str:
        text = f"{self.message} ({self.reason or self.code.name})"
        return f"{text}\nhint: {self.hint}" if self.hint else text


def ended_early() -> ThreadleError:
    return ThreadleError(StatusCode.UNAVAILABLE, "the stream ended before its result")


def from_failure(failure: Failure) -> ThreadleError:
    code = next((it for it in StatusCode if it.value[0] == failure.code), StatusCode.UNKNOWN)
    return ThreadleError(code, failure.message, failure.reason, failure.hint)


def from_rpc(error: grpc.RpcError) -> ThreadleError:
    # The blocking API's errors and asyncio's have these methods, but no base that declares them.
    call = cast(grpc.Call, error)
    code, message = call.code(), call.details() or ""
    for key, value in call.trailing_metadata() or ():
        if key == "grpc-status-details-bin" and isinstance(value, bytes):
            for detail in Status.FromString(value).details:
                if detail.Unpack(info := ErrorInfo()):
                    return ThreadleError(code, message, info.reason, info.metadata.get("hint", ""))
    return ThreadleError(StatusCode.UNAVAILABLE if code in _BROKEN else code, message)
