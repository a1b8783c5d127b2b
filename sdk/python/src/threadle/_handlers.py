"""Runs the user's functions for one assignment, and turns the outcome into one frame."""

import asyncio
import inspect
import json
import logging
from collections.abc import Callable
from concurrent.futures import Executor
from dataclasses import asdict, dataclass
from typing import Any

from ._errors import PermanentError
from ._inbox import Inbox
from ._turn import AsyncTurn, Link, Reply, Session, Turn
from .v1.types_pb2 import TURN_KIND_QUESTION, Usage
from .v1.worker_pb2 import GatewayFrame, WorkerError, WorkerFrame, WorkerReply, WorkerTurn

log = logging.getLogger("threadle")

_to_json = json.JSONEncoder(ensure_ascii=False, allow_nan=False, separators=(",", ":")).encode


class Function:
    """One of the user's functions, with its kind worked out once."""

    def __init__(self, call: Callable[[Any], Any]) -> None:
        self.call = call
        self.is_async = any(map(inspect.iscoroutinefunction, (call, type(call).__call__)))


@dataclass(frozen=True)
class Handlers:
    turn: Function
    question: Function | None
    fork: Function | None
    cleanup: Function | None


class Assignment:
    """A turn or a cleanup. It ends only when the user's function does, even if cancelled."""

    def __init__(self, link: Link, handlers: Handlers, pool: Executor, frame: GatewayFrame) -> None:
        self.id = frame.assignment_id
        self.inbox = Inbox()
        self._link = link
        self._handlers = handlers
        self._pool = pool
        self._cancelled = False
        self._blocking_on: Turn | Session | None = None
        self.task = link.loop.create_task(self._run(frame))

    def cancel(self) -> None:
        self._cancelled = True
        if self._blocking_on is None:
            self.task.cancel()
        elif isinstance(self._blocking_on, Turn):
            self._blocking_on._cancelled.set()
        self.inbox.close()

    def last_frame(self) -> WorkerFrame:
        """The reply or the error, once `task` is done."""
        if self.task.cancelled():
            return WorkerFrame(assignment_id=self.id, error=WorkerError(message="cancelled"))
        if (error := self.task.exception()) is None:
            return WorkerFrame(assignment_id=self.id, reply=self.task.result())
        if not self._cancelled:
            log.warning("a handler failed", exc_info=error)
        return WorkerFrame(assignment_id=self.id, error=describe(error))

    async def _run(self, frame: GatewayFrame) -> WorkerReply:
        handlers = self._handlers
        if frame.HasField("cleanup"):
            if handlers.cleanup:
                session = Session(frame.cleanup.agent, frame.cleanup.session_id)
                await self._call(handlers.cleanup, session)
            return WorkerReply()
        turn = frame.turn
        if handlers.fork and turn.forked_from:
            await self._call(handlers.fork, self._turn_for(handlers.fork, turn))
        handler = (turn.kind == TURN_KIND_QUESTION and handlers.question) or handlers.turn
        return _encode(await self._call(handler, self._turn_for(handler, turn)))

    def _turn_for(self, function: Function, turn: WorkerTurn) -> Any:
        return (AsyncTurn if function.is_async else Turn)(self._link, self.id, turn, self.inbox)

    async def _call(self, function: Function, argument: Turn | Session) -> object:
        if self._cancelled:
            raise asyncio.CancelledError
        if function.is_async:
            return await function.call(argument)
        self._blocking_on = argument
        try:
            return await self._link.loop.run_in_executor(self._pool, guard, function, argument)
        finally:
            self._blocking_on = None


def guard(function: Function, argument: object) -> object:
    try:
        return function.call(argument)
    except StopIteration as error:
        # An asyncio future cannot hold this exception, and the turn would never end.
        raise RuntimeError("the handler raised StopIteration") from error


def _encode(reply: object) -> WorkerReply:
    if isinstance(reply, str):
        return WorkerReply(text=reply)
    if not isinstance(reply, Reply):
        kind = type(reply).__name__
        raise PermanentError(f"the handler returned {kind}, and must return a str or a Reply")
    usage = Usage(**asdict(reply.usage)) if reply.usage else None
    return WorkerReply(text=reply.body, output_json=_to_json(dict(reply.output)), usage=usage)


def describe(error: BaseException) -> WorkerError:
    permanent = isinstance(error, PermanentError)
    text = str(error) if permanent else f"{type(error).__name__}: {error}"
    # Protobuf refuses a lone surrogate, which the name of a file can hold.
    return WorkerError(message=text.encode(errors="backslashreplace").decode(), permanent=permanent)
