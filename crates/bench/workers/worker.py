"""The review loop's agent as a Python worker. It does the same work as the peers' agents."""

import hashlib
import struct
import time

from threadle import AsyncTurn, Reply, Worker

TEXT_BYTES = 2048
WORDS_PER_TEXT = 360
VOCABULARY_SIZE = 4096


def pseudo_word(number: int) -> str:
    length, *letters = hashlib.shake_128(f"word/{number}".encode()).digest(10)
    return "".join(chr(97 + letter % 26) for letter in letters[: 3 + length % 7])


VOCABULARY = [pseudo_word(number) for number in range(VOCABULARY_SIZE)]


async def answer(turn: AsyncTurn) -> Reply:
    started_ms = time.time() * 1e3
    status = "submitted" if turn.role == "developer" else "rejected"
    if turn.step_number == int(turn.labels["steps"]):
        status = "done"
    seed = f"{turn.thread_id}/{turn.step_number - 1}".encode()
    picks = struct.unpack(f"<{WORDS_PER_TEXT}H", hashlib.shake_128(seed).digest(2 * WORDS_PER_TEXT))
    text = " ".join([VOCABULARY[pick % VOCABULARY_SIZE] for pick in picks])[:TEXT_BYTES]
    return Reply({"$status": status, "started_ms": started_ms}, text)


Worker("agent", answer, concurrency=64).run()
