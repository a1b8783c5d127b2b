"""The client for code without asyncio: the same calls, run to their end on the caller's stack."""

from collections.abc import AsyncGenerator, Awaitable, Callable, Generator, Sequence
from functools import wraps
from pathlib import Path
from typing import Concatenate, Generic, ParamSpec, Self, TypeVar

from ._client import Calls
from ._connection import RETRY_FOR, BlockingConnection, Connection
from ._endpoint import Endpoint
from ._mailbox import WINDOW, AsyncMailbox
from ._subscription import AsyncSubscription, Delivery

P = ParamSpec("P")
T = TypeVar("T")
C = TypeVar("C")
# So that a call which a base class of `Calls` defines can be made on a `Client`.
C_co = TypeVar("C_co", covariant=True)


class _Blocking(Generic[C_co]):
    _calls: C_co


def _finish(awaitable: Awaitable[T]) -> T:
    try:
        next(awaitable.__await__())
    except StopIteration as stop:
        value: T = stop.value
        return value
    raise AssertionError("a call over a blocking connection never suspends")


def _blocking(
    call: Callable[Concatenate[C, P], Awaitable[T]],
) -> Callable[Concatenate[_Blocking[C], P], T]:
    @wraps(call)
    def method(client: _Blocking[C], /, *args: P.args, **kwargs: P.kwargs) -> T:
        return _finish(call(client._calls, *args, **kwargs))

    return method


def _iterating(
    call: Callable[Concatenate[C, P], AsyncGenerator[T, None]],
) -> Callable[Concatenate[_Blocking[C], P], Generator[T, None, None]]:
    @wraps(call)
    def method(
        client: _Blocking[C], /, *args: P.args, **kwargs: P.kwargs
    ) -> Generator[T, None, None]:
        items = call(client._calls, *args, **kwargs)
        try:
            while True:
                yield _finish(anext(items))
        except StopAsyncIteration:
            return
        finally:
            _finish(items.aclose())

    return method


class Subscription(_Blocking[AsyncSubscription]):
    """An endless iterator of deliveries. Use it in `with`, or call `close`."""

    def __init__(self, calls: AsyncSubscription) -> None:
        self._calls = calls

    receive = _blocking(AsyncSubscription.receive)
    close = _blocking(AsyncSubscription.close)

    @property
    def ack_wait(self) -> float:
        """The seconds for which a delivery may stay unsettled."""
        return self._calls.ack_wait

    def __enter__(self) -> Self:
        _finish(self._calls.__aenter__())
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Delivery:
        return self.receive()


class Mailbox(_Blocking[AsyncMailbox]):
    """`AsyncMailbox`, blocking."""

    def __init__(self, connection: Connection, address: str, traceparent: str = "") -> None:
        self.address = address
        self._calls = AsyncMailbox(connection, address, traceparent)

    send = _blocking(AsyncMailbox.send)
    broadcast = _blocking(AsyncMailbox.broadcast)
    request = _blocking(AsyncMailbox.request)
    reply = _blocking(AsyncMailbox.reply)
    unsubscribe = _blocking(AsyncMailbox.unsubscribe)
    dead_letters = _iterating(AsyncMailbox.dead_letters)
    replay = _blocking(AsyncMailbox.replay)
    purge = _blocking(AsyncMailbox.purge)

    def subscribe(self, topics: str | Sequence[str] = (), *, window: int = WINDOW) -> Subscription:
        return Subscription(self._calls.subscribe(topics, window=window))


class Client(_Blocking[Calls]):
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

    start_plan = _blocking(Calls.start_plan)
    solve = _blocking(Calls.solve)
    join_plan = _blocking(Calls.join_plan)
    get_plan = _blocking(Calls.get_plan)
    resume_plan = _blocking(Calls.resume_plan)
    cancel_plan = _blocking(Calls.cancel_plan)
    delete_plan = _blocking(Calls.delete_plan)
    plans = _iterating(Calls.plans)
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
    create_session = _blocking(Calls.create_session)
    chat = _blocking(Calls.chat)
    session = _blocking(Calls.session)
    sessions = _iterating(Calls.sessions)
    messages = _iterating(Calls.messages)
    fork_session = _blocking(Calls.fork_session)
    pause_session = _blocking(Calls.pause_session)
    resume_session = _blocking(Calls.resume_session)
    close_session = _blocking(Calls.close_session)
    delete_session = _blocking(Calls.delete_session)
    cancel_turn = _blocking(Calls.cancel_turn)
    questions = _iterating(Calls.questions)
    answer = _blocking(Calls.answer)
    btw_thread = _blocking(Calls.btw_thread)
    btw_session = _blocking(Calls.btw_session)
    status = _blocking(Calls.status)
    statuses = _iterating(Calls.statuses)
    refresh_status = _blocking(Calls.refresh_status)
    pull_status = _blocking(Calls.pull_status)
    take_over = _blocking(Calls.take_over)
    close = _blocking(Calls.close)

    def mailbox(self, address: str) -> Mailbox:
        """Sends and reads messages as an agent, or as `THREAD/ROLE`."""
        return Mailbox(self._calls._connection, address)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
