"""Messages between agents. A message that is sent again keeps its id, so it is added once."""

from collections.abc import AsyncGenerator, Sequence
from functools import cached_property
from typing import Any

import grpc

from ._connection import Connection
from ._messages import BusMessage, DeadLetter, Receipt, to_json
from ._requests import duration
from ._requests import request_id as id_or_new
from ._subscription import AsyncSubscription, listed
from .v1 import bus_pb2 as pb
from .v1.bus_pb2_grpc import MessageBusStub

WINDOW = 16
_IDS_IN_A_CALL = 1000


class AsyncMailbox:
    """Sends as one address, and reads its mailbox. A payload is anything that `json` can write."""

    def __init__(self, connection: Connection, address: str, traceparent: str = "") -> None:
        self.address = address
        self._connection = connection
        self._traceparent = traceparent

    async def send(
        self,
        to: str,
        payload: object,
        *,
        topic: str = "",
        correlation_id: str = "",
        message_id: str = "",
    ) -> Receipt:
        """Returns once the message is on disk, in its recipient's mailbox."""
        message = self._message(to, payload, topic, message_id)
        message.correlation_id = correlation_id
        return await self._publish(message)

    async def broadcast(self, topic: str, payload: object, *, message_id: str = "") -> Receipt:
        """Sends a message to every address that is subscribed to its topic."""
        request = pb.BroadcastRequest(message=self._message("", payload, topic, message_id))
        return Receipt._read((await self._connection.call(self._bus.Broadcast, request)).receipt)

    async def request(
        self,
        to: str,
        payload: object,
        *,
        topic: str = "",
        timeout: float = 30,
        message_id: str = "",
    ) -> BusMessage:
        """Sends a message and returns its reply. Fails with NO_REPLY after `timeout` seconds."""
        message = self._message(to, payload, topic, message_id)
        request = pb.RequestRequest(message=message, timeout=duration(timeout))
        return BusMessage._read((await self._connection.call(self._bus.Request, request)).reply)

    async def reply(self, to: BusMessage, payload: object) -> Receipt:
        """Answers a message, under its topic, correlation id and trace."""
        message = self._message(to.sender, payload, to.topic, "")
        message.correlation_id, message.traceparent = to.correlation_id, to.traceparent
        return await self._publish(message)

    def subscribe(
        self, topics: str | Sequence[str] = (), *, window: int = WINDOW
    ) -> AsyncSubscription:
        """Reads the mailbox, holding at most `window` unsettled deliveries.

        `topics` are patterns for the broadcasts that it gets from now until `unsubscribe`.
        """
        return AsyncSubscription(self._connection, self.address, topics, window)

    async def unsubscribe(self, topics: str | Sequence[str] = ()) -> None:
        """Stops the broadcasts for these patterns, or for all if there are none."""
        request = pb.UnsubscribeRequest(agent=self.address, topics=listed(topics))
        await self._connection.call(self._bus.Unsubscribe, request)

    async def dead_letters(self) -> AsyncGenerator[DeadLetter, None]:
        """The messages to this address whose retries are spent, oldest first."""
        request = pb.ListDeadLettersRequest(agent=self.address)
        async for page in self._connection.pages(self._bus.ListDeadLetters, request):
            for letter in page.dead_letters:
                yield DeadLetter._read(letter)

    async def replay(self, ids: str | Sequence[str]) -> int:
        """Puts dead letters back in the mailbox, and returns how many there were."""
        results = await self._clear(self._bus.ReplayDeadLetters, pb.ReplayDeadLettersRequest, ids)
        return sum(result.replayed for result in results)

    async def purge(self, ids: str | Sequence[str]) -> int:
        """Deletes dead letters, and returns how many there were."""
        results = await self._clear(self._bus.PurgeDeadLetters, pb.PurgeDeadLettersRequest, ids)
        return sum(result.purged for result in results)

    @cached_property
    def _bus(self) -> Any:
        channel: grpc.Channel = self._connection.channel
        return MessageBusStub(channel)

    def _message(self, to: str, payload: object, topic: str, message_id: str) -> pb.BusMessage:
        return pb.BusMessage(
            message_id=id_or_new(message_id),
            sender=self.address,
            recipient=to,
            topic=topic,
            payload_json=to_json(payload),
            traceparent=self._traceparent,
        )

    async def _publish(self, message: pb.BusMessage) -> Receipt:
        request = pb.PublishRequest(message=message)
        return Receipt._read((await self._connection.call(self._bus.Publish, request)).receipt)

    async def _clear(self, method: Any, kind: Any, ids: str | Sequence[str]) -> list[Any]:
        ids = listed(ids)
        parts = (ids[at : at + _IDS_IN_A_CALL] for at in range(0, len(ids), _IDS_IN_A_CALL))
        requests = [kind(request_id=id_or_new(), agent=self.address, ids=part) for part in parts]
        return [await self._connection.call(method, request) for request in requests]
