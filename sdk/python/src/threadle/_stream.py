"""One `Work` stream, from its hello to its end, as worker.proto describes it.

Everything here runs on the event loop. Plain functions run elsewhere, so they never hold up a
heartbeat. Frames are sent as soon as the loop is free, all that are ready in one message.
"""

import asyncio
from collections import deque
from concurrent.futures import Executor
from contextlib import suppress
from typing import Any

import grpc

from ._connection import AsyncConnection, BlockingConnection
from ._errors import ThreadleError, from_rpc
from ._handlers import Assignment, Handlers
from ._records import Message
from .v1.gateway_pb2_grpc import AgentGatewayStub
from .v1.step_pb2 import ListTurnsRequest
from .v1.step_pb2_grpc import StepServiceStub
from .v1.types_pb2 import Heartbeat
from .v1.worker_pb2 import Drain, GatewayFrame, Hello, WorkerFrame, WorkRequest

_WELCOME_SECONDS = 15
_GOODBYE_SECONDS = 5
_SILENT_INTERVALS = 3
# Many large replies together would pass the limit on one message.
_BATCH_BYTES = 1 << 20


class WorkStream:
    def __init__(self, connection: AsyncConnection, handlers: Handlers, pool: Executor) -> None:
        self.loop = asyncio.get_running_loop()
        self.welcomed = asyncio.Event()
        self.connection = connection
        self.blocking_connection = BlockingConnection(connection.endpoint)
        self._handlers = handlers
        self._pool = pool
        self._assignments: dict[int, Assignment] = {}
        self._outbox: deque[WorkerFrame] = deque()
        self._ready = asyncio.Event()
        self._interval = 0.0
        self._silent_intervals = 0
        self._draining = False
        self._leaving = False

    async def run(self, hello: Hello, stopping: asyncio.Event) -> None:
        """Returns once drained, and raises ThreadleError if the stream ends in any other way."""
        metadata = self.connection.endpoint.metadata()
        call = AgentGatewayStub(self.connection.channel).Work(metadata=metadata)
        self._send(WorkerFrame(hello=hello))
        parts = (self._read(call), self._write(call), self._beat(), self._drain(stopping))
        tasks = [self.loop.create_task(part) for part in parts]
        try:
            done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
            done.pop().result()
        finally:
            call.cancel()
            for assignment in self._assignments.values():
                assignment.cancel()
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)
            await self.blocking_connection.close()

    def send_activity(self, frame: WorkerFrame) -> None:
        if frame.assignment_id in self._assignments:
            self._send(frame)

    async def history(self, tip: str) -> list[Message]:
        if not tip:
            return []
        channel: Any = self.connection.channel
        list_turns: Any = StepServiceStub(channel).ListTurns
        pages = self.connection.pages(list_turns, ListTurnsRequest(tip=tip, page_size=1000))
        turns = [turn async for page in pages for turn in page.turns]
        return [Message._read(message) for turn in reversed(turns) for message in turn.messages]

    def _send(self, frame: WorkerFrame) -> None:
        self._outbox.append(frame)
        self._ready.set()

    async def _read(self, call: Any) -> None:
        try:
            while (response := await call.read()) is not grpc.aio.EOF:
                self._silent_intervals = 0
                for frame in response.frames:
                    self._receive(frame)
        except grpc.RpcError as error:
            raise from_rpc(error) from None
        if not self._leaving:
            raise _lost("the server ended the stream")

    def _receive(self, frame: GatewayFrame) -> None:
        match frame.WhichOneof("kind"):
            # One that crosses our goodbye goes to another worker when the stream ends.
            case "turn" | "cleanup" if not self._leaving:
                assignment = Assignment(self, self._handlers, self._pool, frame)
                self._assignments[assignment.id] = assignment
                assignment.task.add_done_callback(lambda _: self._finish(assignment))
            case "cancel" if frame.assignment_id in self._assignments:
                self._assignments[frame.assignment_id].cancel()
            case "answer" if frame.assignment_id in self._assignments:
                self._assignments[frame.assignment_id].inbox.answer(frame.answer)
            case "note" if frame.assignment_id in self._assignments:
                self._assignments[frame.assignment_id].inbox.note(frame.note)
            case "welcome":
                self._interval = frame.welcome.heartbeat_interval.ToNanoseconds() / 1e9
                self.welcomed.set()

    def _finish(self, assignment: Assignment) -> None:
        del self._assignments[assignment.id]
        self._send(assignment.last_frame())

    async def _write(self, call: Any) -> None:
        # When the stream breaks, it is the reader that learns why.
        with suppress(grpc.RpcError, asyncio.InvalidStateError):
            while not self._draining or self._assignments or self._outbox:
                await self._ready.wait()
                self._ready.clear()
                while self._outbox:
                    await call.write(self._take_batch())
            self._leaving = True
            await call.done_writing()
        # The server ends its side once it has read our last reply, which hanging up could lose.
        await asyncio.sleep(_GOODBYE_SECONDS)
        if not self._leaving:
            raise _lost("the stream broke")

    def _take_batch(self) -> WorkRequest:
        frames, size = [], 0
        while self._outbox and size < _BATCH_BYTES:
            frames.append(frame := self._outbox.popleft())
            size += frame.ByteSize()
        return WorkRequest(frames=frames)

    async def _beat(self) -> None:
        try:
            await asyncio.wait_for(self.welcomed.wait(), _WELCOME_SECONDS)
        except TimeoutError:
            raise _lost("the server sent no welcome") from None
        # Counting ticks, not time, keeps a pause of our own from being blamed on the server.
        while self._silent_intervals <= _SILENT_INTERVALS:
            await asyncio.sleep(self._interval)
            self._silent_intervals += 1
            self._send(WorkerFrame(heartbeat=Heartbeat()))
        raise _lost("the server stopped sending heartbeats")

    async def _drain(self, stopping: asyncio.Event) -> None:
        await stopping.wait()
        if self.welcomed.is_set():
            self._draining = True
            self._send(WorkerFrame(drain=Drain()))
            await self.loop.create_future()


def _lost(message: str) -> ThreadleError:
    return ThreadleError(grpc.StatusCode.UNAVAILABLE, message)
