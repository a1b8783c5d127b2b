"""The client for code without asyncio: the same calls, run to their end on the caller's stack."""

from collections.abc import AsyncGenerator, Awaitable, Callable, Generator
from functools import wraps
from pathlib import Path
from typing import Concatenate, ParamSpec, Self, TypeVar

from ._client import Calls
from ._connection import RETRY_FOR, BlockingConnection
from ._endpoint import Endpoint

P = ParamSpec("P")
T = TypeVar("T")


def _finish(awaitable: Awaitable[T]) -> T:
    try:
        next(awaitable.__await__())
    except StopIteration as stop:
        value: T = stop.value
        return value
    raise AssertionError("a call over a blocking connection never suspends")


def _blocking(
    call: Callable[Concatenate[Calls, P], Awaitable[T]],
) -> Callable[Concatenate["Client", P], T]:
    @wraps(call)
    def method(client: "Client", /, *args: P.args, **kwargs: P.kwargs) -> T:
        return _finish(call(client._calls, *args, **kwargs))

    return method


def _iterating(
    call: Callable[Concatenate[Calls, P], AsyncGenerator[T, None]],
) -> Callable[Concatenate["Client", P], Generator[T, None, None]]:
    @wraps(call)
    def method(client: "Client", /, *args: P.args, **kwargs: P.kwargs) -> Generator[T, None, None]:
        items = call(client._calls, *args, **kwargs)
        try:
            while True:
                yield _finish(anext(items))
        except StopAsyncIteration:
            return
        finally:
            _finish(items.aclose())

    return method


class Client:
    """Drives threads, blocking. It takes `AsyncClient`'s arguments, and OS threads may share it."""

    def __init__(
        self,
        server: str | None = None,
        *,
        token: str | None = None,
        ca: Path | None = None,
        retry_for: float = RETRY_FOR,
    ) -> None:
        self._calls = Calls(BlockingConnection(Endpoint(server, token, ca), retry_for))

    add_workflow = _blocking(Calls.add_workflow)
    start = _blocking(Calls.start)
    run = _blocking(Calls.run)
    execute = _blocking(Calls.execute)
    resume = _blocking(Calls.resume)
    poke = _blocking(Calls.poke)
    resume_all = _blocking(Calls.resume_all)
    pause = _blocking(Calls.pause)
    stop = _blocking(Calls.stop)
    cancel = _blocking(Calls.cancel)
    delete = _blocking(Calls.delete)
    join = _blocking(Calls.join)
    get = _blocking(Calls.get)
    threads = _iterating(Calls.threads)
    steps = _iterating(Calls.steps)
    step = _blocking(Calls.step)
    watch = _iterating(Calls.watch)
    ask = _blocking(Calls.ask)
    fork = _blocking(Calls.fork)
    close = _blocking(Calls.close)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
