"""What a worker's handler is given and what it returns. Fields are decoded when they are read."""

import asyncio
import threading
from collections.abc import Mapping, Sequence
from concurrent.futures import Future
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, Protocol

from ._blocking import Mailbox
from ._connection import AsyncConnection, BlockingConnection
from ._inbox import Inbox
from ._mailbox import AsyncMailbox
from ._records import Message, Usage, enum_word, parse_object
from .v1.types_pb2 import TURN_KIND_POKE, TurnKind
from .v1.worker_pb2 import AskHuman, WorkerFrame, WorkerTurn


@dataclass(slots=True)
class Reply:
    """A structured reply. A handler may instead return text: frontmatter, then Markdown."""

    output: Mapping[str, Any]
    """The fields that the role's schema asks for, `$status` included."""
    body: str = ""
    """Markdown."""
    usage: Usage | None = None


@dataclass(frozen=True)
class Session:
    """A session that has closed, so that any state kept for it can be dropped."""

    agent: str
    session_id: str


class Link(Protocol):
    """The stream that a turn came on."""

    loop: asyncio.AbstractEventLoop
    connection: AsyncConnection
    blocking_connection: BlockingConnection

    def send_activity(self, frame: WorkerFrame) -> None: ...

    async def history(self, tip: str) -> list[Message]: ...


class BaseTurn:
    def __init__(self, link: Link, assignment_id: int, turn: WorkerTurn, inbox: Inbox) -> None:
        self._link = link
        self._assignment_id = assignment_id
        self._turn = turn
        self._inbox = inbox

    def stream(self, text: str) -> None:
        """Shows watchers the next piece of the reply. The handler still returns the whole."""
        self._send(WorkerFrame(assignment_id=self._assignment_id, text=text))

    def progress(self, line: str) -> None:
        """Shows watchers a line of status, in place of the one before."""
        self._send(WorkerFrame(assignment_id=self._assignment_id, progress=line))

    def take_notes(self) -> list[str]:
        """The notes that came since the last call. Any not taken go with the next prompt."""
        notes = self._inbox.take_notes()
        for note in notes:
            self._send(WorkerFrame(assignment_id=self._assignment_id, note_taken=note.id))
        return [note.text for note in notes]

    def _ask(self, question: str, options: Sequence[str]) -> Future[str | None]:
        if isinstance(options, str):
            raise TypeError("options must be a list of strings, and not one string")
        key, answer = self._inbox.expect_answer()
        ask = AskHuman(key=key, question=question, options=options)
        self._send(WorkerFrame(assignment_id=self._assignment_id, ask=ask))
        return answer

    def _send(self, frame: WorkerFrame) -> None:
        self._link.loop.call_soon_threadsafe(self._link.send_activity, frame)

    @property
    def id(self) -> str:
        """The same each time that this turn is offered: use it as an idempotency key."""
        return self._turn.turn_id

    @property
    def kind(self) -> Literal["step", "poke", "question", "chat"]:
        kind: Literal["step", "poke", "question", "chat"] = enum_word(TurnKind, self._turn.kind)
        return kind

    @property
    def is_poke(self) -> bool:
        """Someone asked for the session's last reply to be revised."""
        return self._turn.kind == TURN_KIND_POKE

    @property
    def prompt(self) -> str:
        """Only what the session has not seen. The first turn's holds the task."""
        return self._turn.prompt

    @property
    def instructions(self) -> str:
        """The reply format and the role. Empty after a session's first turn."""
        return self._turn.instructions

    @cached_property
    def schema(self) -> dict[str, Any]:
        """The output's JSON Schema. Empty after a session's first turn, unless `rejected`."""
        return parse_object(self._turn.schema_json)

    @property
    def rejected(self) -> str:
        """What was wrong with the last reply, if it did not fit the schema."""
        return self._turn.rejected

    @property
    def attempt(self) -> int:
        """From 1. It grows each time that the turn is retried after an error."""
        return self._turn.attempt

    @property
    def agent(self) -> str:
        return self._turn.agent

    @property
    def session_id(self) -> str:
        return self._turn.session_id

    @property
    def tip(self) -> str:
        """The step or turn that this one continues. Empty on a first turn."""
        return self._turn.tip

    @property
    def forked_from(self) -> str:
        """On the first turn of a session that branches from another at `tip`, the other's id."""
        return self._turn.forked_from

    @property
    def cwd(self) -> str:
        return self._turn.cwd

    @property
    def traceparent(self) -> str:
        return self._turn.traceparent

    @property
    def thread_id(self) -> str:
        return self._turn.context.thread_id

    @property
    def role(self) -> str:
        return self._turn.context.role

    @property
    def address(self) -> str:
        """This role's address on the bus: `THREAD/ROLE`."""
        return f"{self.thread_id}/{self.role}"

    @property
    def step_number(self) -> int:
        """The number of the step that is being made, revised or asked about, from 1."""
        return self._turn.context.step_number

    @property
    def role_turns(self) -> int:
        """How many steps this role made before that one."""
        return self._turn.context.role_turns

    @cached_property
    def previous_output(self) -> dict[str, Any]:
        """The output of the step before that one. Empty for the first."""
        return parse_object(self._turn.context.previous_output_json)

    @property
    def labels(self) -> Mapping[str, str]:
        return dict(self._turn.context.labels)


class AsyncTurn(BaseTurn):
    """The turn that an `async` handler is given. Cancellation cancels the handler's task."""

    @cached_property
    def mailbox(self) -> AsyncMailbox:
        """Sends and reads messages as `address`, under this turn's trace."""
        return AsyncMailbox(self._link.connection, self.address, self.traceparent)

    async def ask_human(self, question: str, options: Sequence[str] = ()) -> str | None:
        """Waits for a human's answer, or None if nobody answered in time."""
        return await asyncio.wrap_future(self._ask(question, options))

    async def history(self) -> list[Message]:
        """Fetches the session's earlier messages, oldest first."""
        return await self._link.history(self.tip)


class Turn(BaseTurn):
    """The turn that a plain function is given. It runs on an OS thread of its own."""

    def __init__(self, link: Link, assignment_id: int, turn: WorkerTurn, inbox: Inbox) -> None:
        super().__init__(link, assignment_id, turn, inbox)
        self._cancelled = threading.Event()

    @cached_property
    def mailbox(self) -> Mailbox:
        """Sends and reads messages as `address`, under this turn's trace."""
        return Mailbox(self._link.blocking_connection, self.address, self.traceparent)

    @property
    def cancelled(self) -> bool:
        """Nobody wants the reply any more, so return or raise as soon as you can."""
        return self._cancelled.is_set()

    def wait_cancelled(self, timeout: float | None = None) -> bool:
        """Sleeps for `timeout` seconds or until the turn is cancelled, and returns `cancelled`."""
        return self._cancelled.wait(timeout)

    def ask_human(self, question: str, options: Sequence[str] = ()) -> str | None:
        """Waits for a human's answer, or None if nobody answered in time.

        If the turn is cancelled meanwhile, it raises `concurrent.futures.CancelledError`.
        """
        return self._ask(question, options).result()

    def history(self) -> list[Message]:
        """Fetches the session's earlier messages, oldest first."""
        fetch = self._link.history(self.tip)
        return asyncio.run_coroutine_threadsafe(fetch, self._link.loop).result()
