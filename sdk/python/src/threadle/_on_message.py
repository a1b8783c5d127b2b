"""Runs a worker's `on_message` for one mailbox, and keeps its deliveries alive while it does."""

import asyncio
import math
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from ._connection import AsyncConnection
from ._endpoint import Endpoint
from ._errors import ThreadleError
from ._handlers import Function, describe, guard, log
from ._mailbox import AsyncMailbox
from ._subscription import Delivery


class MessageReader:
    def __init__(
        self,
        endpoint: Endpoint,
        agent: str,
        handler: Function,
        topics: str | Sequence[str],
        concurrency: int,
    ) -> None:
        self._connection = AsyncConnection(endpoint, math.inf)
        self._mailbox = AsyncMailbox(self._connection, agent)
        self._subscription = self._mailbox.subscribe(topics, window=concurrency)
        self._handler = handler
        self._concurrency = concurrency
        # Not the turns' pool: a turn may be waiting for a message that this worker must handle.
        self._pool = ThreadPoolExecutor(concurrency, "threadle-message")
        self._in_hand: dict[asyncio.Task[None], Delivery] = {}

    async def run(self, stopping: asyncio.Event) -> None:
        """Once `stopping`, it finishes the messages in hand and gives back the rest."""
        reading, stop = asyncio.create_task(self._read()), asyncio.create_task(stopping.wait())
        extending = asyncio.create_task(self._extend())
        try:
            await asyncio.wait([reading, stop], return_when=asyncio.FIRST_COMPLETED)
            if not reading.cancel():
                reading.result()
            await asyncio.gather(*self._in_hand)
            # If the server is gone, it delivers again what it did not hear of.
            with suppress(ThreadleError):
                await self._subscription.close()
        finally:
            for task in (reading, stop, extending, *self._in_hand):
                task.cancel()
            self._pool.shutdown(wait=False, cancel_futures=True)
            await self._connection.close()

    async def _read(self) -> None:
        async for delivery in self._subscription:
            task = asyncio.create_task(self._handle(delivery))
            self._in_hand[task] = delivery
            task.add_done_callback(self._in_hand.pop)
            # After a reconnection, the lost stream's handlers may still be running.
            while len(self._in_hand) >= self._concurrency:
                await asyncio.wait(self._in_hand, return_when=asyncio.FIRST_COMPLETED)

    async def _extend(self) -> None:
        while True:
            await asyncio.sleep(self._subscription.ack_wait / 3 or 0.05)
            for delivery in self._in_hand.values():
                delivery.extend()

    async def _handle(self, delivery: Delivery) -> None:
        message, loop = delivery.message, asyncio.get_running_loop()
        try:
            if self._handler.is_async:
                result = await self._handler.call(message)
            else:
                result = await loop.run_in_executor(self._pool, guard, self._handler, message)
            if message.reply_by and result is not None:
                await self._mailbox.reply(message, result)
        except Exception as error:
            log.warning("a message's handler failed", exc_info=error)
            delivery.refuse(describe(error).message)
        else:
            delivery.acknowledge()
