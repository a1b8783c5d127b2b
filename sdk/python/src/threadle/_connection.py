"""Carries calls to the server, and sends one again while the server is unavailable.

Every call is written once, as a coroutine over a `Connection`. `BlockingConnection` never suspends,
so the blocking client runs those same coroutines on the caller's own OS thread with no event loop.
"""

import asyncio
import random
import time
from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing
from functools import cached_property, partial
from typing import Any, Protocol, TypeVar

import grpc

from ._duplex import AsyncDuplex, BlockingDuplex, Duplex
from ._endpoint import Endpoint
from ._errors import ThreadleError, from_rpc

RETRY_FOR = 30.0

Request = TypeVar("Request")
Response = TypeVar("Response")


class _PageRequest(Protocol):
    page_token: str


class _PageResponse(Protocol):
    next_page_token: str


PageRequest = TypeVar("PageRequest", bound=_PageRequest)
PageResponse = TypeVar("PageResponse", bound=_PageResponse)


def backoff(failures: int) -> float:
    """Seconds to wait. The jitter keeps a restarted server's clients from returning at once."""
    return min(0.05 * 2.0 ** min(failures, 10), 2.0) * random.uniform(0.5, 1.0)


class Outage:
    """A series of failures with no message between them."""

    def __init__(self, retry_for: float) -> None:
        self._deadline = time.monotonic() + retry_for
        self._failures = 0

    def delay_after(self, error: ThreadleError) -> float:
        """Raises the error if it is final or the outage has lasted too long."""
        if error.code != grpc.StatusCode.UNAVAILABLE or time.monotonic() >= self._deadline:
            raise error from None
        self._failures += 1
        return backoff(self._failures - 1)


class Connection(ABC):
    def __init__(self, endpoint: Endpoint, retry_for: float = RETRY_FOR) -> None:
        self.endpoint = endpoint
        self._retry_for = retry_for

    async def call(
        self, method: "grpc.UnaryUnaryMultiCallable[Request, Response]", request: Request
    ) -> Response:
        outage = None
        while True:
            try:
                response: Response = await self._unary(method, request)
                return response
            except grpc.RpcError as error:
                outage = await self.wait_after(from_rpc(error), outage)

    async def stream(
        self, method: "grpc.UnaryStreamMultiCallable[Request, Response]", request: Request
    ) -> AsyncGenerator[Response, None]:
        """After a break `request` is sent as it then stands, so keep its cursor up to date."""
        outage = None
        while True:
            try:
                async with aclosing(self._responses(method, request)) as responses:
                    async for response in responses:
                        outage = None
                        yield response
                return
            except grpc.RpcError as error:
                outage = await self.wait_after(from_rpc(error), outage)

    async def pages(
        self,
        method: "grpc.UnaryUnaryMultiCallable[PageRequest, PageResponse]",
        request: PageRequest,
    ) -> AsyncGenerator[PageResponse, None]:
        while True:
            yield (page := await self.call(method, request))
            if not page.next_page_token:
                return
            request.page_token = page.next_page_token

    async def wait_after(self, error: ThreadleError, outage: Outage | None) -> Outage:
        """Waits until it is time to try again, or raises the error if that is no use."""
        outage = outage or Outage(self._retry_for)
        await self._sleep(outage.delay_after(error))
        return outage

    @abstractmethod
    def duplex(self, method: Callable[..., Any]) -> Duplex: ...

    @property
    @abstractmethod
    def channel(self) -> Any: ...

    @abstractmethod
    async def close(self) -> None: ...

    @abstractmethod
    async def _unary(self, method: Callable[..., Any], request: object) -> Any: ...

    @abstractmethod
    def _responses(
        self, method: Callable[..., Any], request: object
    ) -> AsyncGenerator[Any, None]: ...

    @abstractmethod
    async def _sleep(self, seconds: float) -> None: ...


class AsyncConnection(Connection):
    # A channel belongs to the loop that is running when it is made, so it is made on first use.
    @cached_property
    def channel(self) -> grpc.aio.Channel:
        return self.endpoint.async_channel()

    def duplex(self, method: Callable[..., Any]) -> Duplex:
        return AsyncDuplex(partial(method, metadata=self.endpoint.metadata()))

    async def close(self) -> None:
        await self.channel.close(None)

    async def _unary(self, method: Callable[..., Any], request: object) -> Any:
        return await method(request, metadata=self.endpoint.metadata())

    async def _responses(
        self, method: Callable[..., Any], request: object
    ) -> AsyncGenerator[Any, None]:
        call = method(request, metadata=self.endpoint.metadata())
        try:
            while (response := await call.read()) is not grpc.aio.EOF:
                yield response
        finally:
            call.cancel()

    async def _sleep(self, seconds: float) -> None:
        await asyncio.sleep(seconds)


class BlockingConnection(Connection):
    @cached_property
    def channel(self) -> grpc.Channel:
        return self.endpoint.blocking_channel()

    def duplex(self, method: Callable[..., Any]) -> Duplex:
        return BlockingDuplex(partial(method, metadata=self.endpoint.metadata()))

    async def close(self) -> None:
        self.channel.close()

    async def _unary(self, method: Callable[..., Any], request: object) -> Any:
        return method(request, metadata=self.endpoint.metadata())

    async def _responses(
        self, method: Callable[..., Any], request: object
    ) -> AsyncGenerator[Any, None]:
        call = method(request, metadata=self.endpoint.metadata())
        try:
            for response in call:
                yield response
        finally:
            call.cancel()

    async def _sleep(self, seconds: float) -> None:
        time.sleep(seconds)
