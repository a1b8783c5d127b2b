"""What the gateway sends to a turn while it runs: humans' answers, and notes.

The event loop fills it, and a handler on any OS thread reads it.
"""

import threading
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress

from .v1.types_pb2 import Note
from .v1.worker_pb2 import HumanAnswer


class Inbox:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._answers: dict[int, Future[str | None]] = {}
        self._notes: list[Note] = []
        self._closed = False

    def expect_answer(self) -> tuple[int, Future[str | None]]:
        """The key of the turn's next question, and its answer to come."""
        answer: Future[str | None] = Future()
        with self._lock:
            key = len(self._answers) + 1
            self._answers[key] = answer
            if self._closed:
                answer.cancel()
        return key, answer

    def answer(self, answer: HumanAnswer) -> None:
        # The handler may have stopped waiting.
        with suppress(KeyError, InvalidStateError):
            text = answer.answer if answer.HasField("answer") else None
            self._answers[answer.key].set_result(text)

    def note(self, note: Note) -> None:
        with self._lock:
            self._notes.append(note)

    def take_notes(self) -> list[Note]:
        with self._lock:
            notes, self._notes = self._notes, []
        return notes

    def close(self) -> None:
        """Ends every wait for an answer, now and later."""
        with self._lock:
            self._closed = True
            for answer in self._answers.values():
                answer.cancel()
