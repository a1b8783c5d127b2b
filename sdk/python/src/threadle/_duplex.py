"""A stream in both directions. Sending never waits, and a read that times out loses nothing."""

import asyncio
import queue
import threading
from collections.abc import AsyncIterator, Callable
from typing import Any, Protocol

import grpc


class Duplex(Protocol):
    def send(self, request: object) -> None: ...

    async def read(self, timeout: float | None) -> Any:
        """The next response, or None at a clean end. Raises RpcError or TimeoutError."""

    def cancel(self) -> None: ...


class AsyncDuplex:
    def __init__(self, start: Callable[[object], Any]) -> None:
        self._requests: asyncio.Queue[object] = asyncio.Queue()
        self._call = start(self._outgoing())
        self._reading: asyncio.Task[Any] | None = None

    async def _outgoing(self) -> AsyncIterator[object]:
        while (request := await self._requests.get()) is not None:
            yield request

    def send(self, request: object) -> None:
        self._requests.put_nowait(request)

    async def read(self, timeout: float | None) -> Any:
        # Cancelling gRPC's own read would cancel the whole call.
        self._reading = self._reading or asyncio.ensure_future(self._call.read())
        if not (await asyncio.wait([self._reading], timeout=timeout))[0]:
            raise TimeoutError
        reading, self._reading = self._reading, None
        return None if reading.result() is grpc.aio.EOF else reading.result()

    def cancel(self) -> None:
        self._call.cancel()
        self._requests.put_nowait(None)
        if self._reading:
            self._reading.cancel()


class BlockingDuplex:
    def __init__(self, start: Callable[[object], Any]) -> None:
        self._requests: queue.SimpleQueue[object] = queue.SimpleQueue()
        self._responses: queue.SimpleQueue[object] = queue.SimpleQueue()
        self._call = start(iter(self._requests.get, None))
        # gRPC's own read cannot time out.
        threading.Thread(target=self._pump, name="threadle-stream", daemon=True).start()

    def _pump(self) -> None:
        try:
            for response in self._call:
                self._responses.put(response)
            self._responses.put(None)
        except grpc.RpcError as error:
            self._responses.put(error)

    def send(self, request: object) -> None:
        self._requests.put(request)

    async def read(self, timeout: float | None) -> Any:
        try:
            response = self._responses.get(timeout=timeout)
        except queue.Empty:
            raise TimeoutError from None
        if isinstance(response, grpc.RpcError):
            raise response
        return response

    def cancel(self) -> None:
        self._call.cancel()
        self._requests.put(None)
