"""A worker: it keeps a stream to the gateway open, and leaves without dropping a turn."""

import asyncio
import signal
import threading
from collections.abc import Awaitable, Callable, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

from grpc import StatusCode

from ._connection import AsyncConnection, backoff
from ._endpoint import Endpoint
from ._errors import ThreadleError
from ._handlers import Function, Handlers, log
from ._messages import BusMessage
from ._on_message import MessageReader
from ._stream import WorkStream
from ._turn import AsyncTurn, Reply, Session, Turn
from .v1.worker_pb2 import Hello

T = TypeVar("T")
Handler = Callable[[Turn], T] | Callable[[AsyncTurn], Awaitable[T]]

_SIGNALS = (signal.SIGINT, signal.SIGTERM)
# Connecting again cannot cure these: the token or the config must change.
_FATAL = (
    StatusCode.UNAUTHENTICATED,
    StatusCode.PERMISSION_DENIED,
    StatusCode.FAILED_PRECONDITION,
    StatusCode.INVALID_ARGUMENT,
    StatusCode.UNIMPLEMENTED,
)


class Worker:
    """Serves the turns of one or more agents with `handler`, at most `concurrency` at once.

    Each function may be plain or `async`. `on_question` answers questions about the agents' steps;
    without it a model does. `on_fork` runs before the first turn of a session that branches from
    another, and `on_cleanup` when a session closes. `server`, `token` and `ca` are as for a client.

    `on_message` handles the messages in the agents' mailboxes, and the broadcasts that match
    `topics`. What it returns for a request, unless None, is the reply. An exception refuses it.
    """

    def __init__(
        self,
        agents: str | Sequence[str],
        handler: Handler[str | Reply],
        *,
        concurrency: int = 1,
        on_question: Handler[str] | None = None,
        on_fork: Handler[object] | None = None,
        on_cleanup: Callable[[Session], object] | None = None,
        on_message: Callable[[BusMessage], object] | None = None,
        topics: str | Sequence[str] = (),
        server: str | None = None,
        token: str | None = None,
        ca: Path | None = None,
    ) -> None:
        if concurrency < 1:
            raise ValueError("concurrency must be at least 1")
        self._endpoint = Endpoint(server, token, ca)
        self._hello = Hello(
            agents=[agents] if isinstance(agents, str) else agents,
            concurrency=concurrency,
            answers_questions=on_question is not None,
        )
        self._handlers = Handlers(
            turn=Function(handler),
            question=Function(on_question) if on_question else None,
            fork=Function(on_fork) if on_fork else None,
            cleanup=Function(on_cleanup) if on_cleanup else None,
        )
        self._on_message = Function(on_message) if on_message else None
        self._topics = topics
        self._drain_wanted = False
        self._wake: Callable[[], object] = lambda: None

    def run(self) -> None:
        """Serves until SIGTERM or SIGINT, then drains. A second signal ends the process."""
        if threading.current_thread() is not threading.main_thread():
            return asyncio.run(self.serve())

        def on_signal(*_: object) -> None:
            for number in _SIGNALS:
                signal.signal(number, signal.SIG_DFL)
            self.drain()

        before = {number: signal.signal(number, on_signal) for number in _SIGNALS}
        try:
            asyncio.run(self.serve())
        finally:
            for number, handler in before.items():
                signal.signal(number, handler)

    def drain(self) -> None:
        """Takes no more turns, and has `run` or `serve` return once those in hand are answered."""
        self._drain_wanted = True
        self._wake()

    async def serve(self) -> None:
        """Serves on the running loop until `drain`, and leaves signals alone.

        Raises ThreadleError if the server refuses the token or the names.
        """
        loop, stopping = asyncio.get_running_loop(), asyncio.Event()
        self._wake = lambda: loop.call_soon_threadsafe(stopping.set)
        pool = ThreadPoolExecutor(self._hello.concurrency, "threadle-handler")
        parts = [self._stay_connected(pool, stopping)]
        if self._on_message and not self._drain_wanted:
            settings = (self._on_message, self._topics, self._hello.concurrency)
            readers = (
                MessageReader(self._endpoint, name, *settings) for name in self._hello.agents
            )
            parts += [reader.run(stopping) for reader in readers]
        tasks = [loop.create_task(part) for part in parts]
        try:
            await asyncio.gather(*tasks)
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)
            self._wake = lambda: None
            pool.shutdown(wait=False, cancel_futures=True)

    async def _stay_connected(self, pool: Executor, stopping: asyncio.Event) -> None:
        failures = 0
        while not self._drain_wanted:
            connection = AsyncConnection(self._endpoint)
            stream = WorkStream(connection, self._handlers, pool)
            try:
                return await stream.run(self._hello, stopping)
            except ThreadleError as error:
                if error.code in _FATAL:
                    raise
                if stream.welcomed.is_set():
                    failures = 0
                if failures == 0:
                    log.warning("no connection to %s, retrying: %s", self._endpoint.url, error)
            finally:
                await connection.close()
            with suppress(TimeoutError):
                await asyncio.wait_for(stopping.wait(), backoff(failures))
            failures += 1
