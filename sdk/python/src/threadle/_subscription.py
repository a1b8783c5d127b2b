"""Reads a mailbox on a `Subscribe` stream, and connects again when that is lost."""

import time
from collections import deque
from collections.abc import Sequence
from typing import Self

import grpc

from ._connection import Connection, Outage
from ._duplex import Duplex
from ._errors import ThreadleError, from_rpc
from ._messages import BusMessage
from .v1 import bus_pb2 as pb
from .v1.bus_pb2_grpc import MessageBusStub


class Delivery:
    """Acknowledge it or refuse it, once. That makes room for the next."""

    def __init__(self, stream: Duplex, delivery: pb.Delivery) -> None:
        self.message = BusMessage._read(delivery.message)
        self.attempt = delivery.attempt
        """From 1."""
        # If that stream is lost, an answer goes nowhere and the bus delivers the message again.
        self._stream: Duplex | None = stream
        self._id = delivery.delivery_id

    def acknowledge(self) -> None:
        self._settle(pb.SubscribeRequest(acknowledge=[self._id], credits=1))

    def refuse(self, reason: str) -> None:
        """It is delivered again after a backoff, or becomes a dead letter with this reason."""
        reason = reason.encode(errors="backslashreplace").decode()
        refusal = pb.Refusal(delivery_id=self._id, reason=reason)
        self._settle(pb.SubscribeRequest(refuse=[refusal], credits=1))

    def extend(self) -> None:
        """Asks for the subscription's `ack_wait` more, from now."""
        if stream := self._stream:
            stream.send(pb.SubscribeRequest(extend=[self._id]))

    def _settle(self, answer: pb.SubscribeRequest) -> None:
        stream, self._stream = self._stream, None
        if stream:
            stream.send(answer)


class AsyncSubscription:
    """An endless iterator of deliveries. Use it in `async with`, or call `close`."""

    def __init__(
        self, connection: Connection, address: str, topics: str | Sequence[str], window: int
    ) -> None:
        if window < 1:
            raise ValueError("window must be at least 1")
        self.ack_wait = 0.0
        """The seconds for which a delivery may stay unsettled."""
        self._connection = connection
        self._hello = pb.SubscribeRequest(agent=address, topics=listed(topics), credits=window)
        self._stream: Duplex | None = None
        self._outage: Outage | None = None
        self._arrived: deque[Delivery] = deque()

    async def receive(self, timeout: float | None = None) -> Delivery:
        """Raises TimeoutError if nothing comes within `timeout` seconds."""
        deadline = None if timeout is None else time.monotonic() + timeout
        while not self._arrived:
            await self._advance(None if deadline is None else max(deadline - time.monotonic(), 0))
        return self._arrived.popleft()

    async def close(self) -> None:
        """Gives back what is unsettled, and returns once every answer is on disk."""
        stream, self._stream = self._stream, None
        self._arrived.clear()
        if stream is None:
            return
        stream.send(pb.SubscribeRequest(leave=True))
        try:
            while await stream.read(None) is not None:
                pass
        except grpc.RpcError as error:
            raise from_rpc(error) from None
        finally:
            stream.cancel()

    async def __aenter__(self) -> Self:
        """Returns once the topics are stored."""
        while not self.ack_wait:
            await self._advance(None)
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Delivery:
        return await self.receive()

    async def _advance(self, timeout: float | None) -> None:
        if self._stream is None:
            channel: grpc.Channel = self._connection.channel
            self._stream = self._connection.duplex(MessageBusStub(channel).Subscribe)
            self._stream.send(self._hello)
        stream = self._stream
        try:
            response: pb.SubscribeResponse | None = await stream.read(timeout)
            failure = ThreadleError(grpc.StatusCode.UNAVAILABLE, "the server ended the stream")
        except grpc.RpcError as error:
            response, failure = None, from_rpc(error)
        if response is None:
            stream.cancel()
            self._stream = None
            self._outage = await self._connection.wait_after(failure, self._outage)
            return
        self._outage = None
        if response.HasField("ack_wait"):
            self.ack_wait = response.ack_wait.ToNanoseconds() / 1e9
            # They are stored now, and sending them again would undo an unsubscribe.
            self._hello = pb.SubscribeRequest(agent=self._hello.agent, credits=self._hello.credits)
        self._arrived.extend(Delivery(stream, delivery) for delivery in response.deliveries)


def listed(texts: str | Sequence[str]) -> Sequence[str]:
    return [texts] if isinstance(texts, str) else texts
