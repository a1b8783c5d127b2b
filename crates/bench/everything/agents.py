"""The worker and the model that the benchmark's server talks to. Both answer at once."""

import asyncio
import json
import random
import re
from functools import cache
from http.server import BaseHTTPRequestHandler
from string import ascii_lowercase

from threadle import AsyncTurn, BusMessage, Reply

_random = random.Random(1)
WORDS = ["".join(_random.choices(ascii_lowercase, k=_random.randint(3, 9))) for _ in range(4096)]


@cache
def text(size: int) -> str:
    """Paragraphs of made-up words."""
    lines = (" ".join(_random.choices(WORDS, k=20)) + ".\n\n" for _ in range(size // 80 + 1))
    return "".join(lines)[:size]


async def answer(turn: AsyncTurn) -> str:
    """A message that is a number asks for that many bytes."""
    return text(int(turn.prompt) if turn.prompt.isdigit() else 2048)


async def work(turn: AsyncTurn) -> Reply | str:
    """Follows a thread's labels. With the label or the message `hold`, it never answers."""
    if "hold" in turn.labels or turn.prompt == "hold":
        await asyncio.Event().wait()
    if turn.kind == "chat":
        return await answer(turn)
    status = "submitted" if turn.role == "developer" else "rejected"
    is_last = turn.step_number >= int(turn.labels.get("steps", 2))
    # A text that the store has seen would be kept as a quote.
    body = f"{turn.id} {text(int(turn.labels.get('bytes', 2048)))}"
    return Reply({"$status": "done" if is_last else status}, body)


def echo(message: BusMessage) -> object:
    return message.payload


class Model(BaseHTTPRequestHandler):
    """Reports a status when it is asked for one, and asks a human when it is told to."""

    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers["content-length"])))
        last = request["messages"][-1]
        delta: dict[str, object] = {"content": "---\n$status: done\n---\nDone."}
        if re.search(r"Reply with only this JSON", str(last)):
            delta = {"content": json.dumps({"$status": "ok", "goal": "Go", "progress": "Gone"})}
        elif last["role"] == "user" and "Ask a human" in str(last) and "tools" in request:
            function = {"name": "ask_human", "arguments": '{"question": "Which colour?"}'}
            call = {"index": 0, "id": "call", "type": "function", "function": function}
            delta = {"tool_calls": [call]}
        chunk = {"choices": [{"index": 0, "delta": delta, "finish_reason": "stop"}]}
        self.send_response(200)
        self.send_header("content-type", "text/event-stream")
        self.end_headers()
        self.wfile.write(f"data: {json.dumps(chunk)}\n\ndata: [DONE]\n\n".encode())

    def do_GET(self) -> None:
        self.send_response(200)
        self.end_headers()
        self.wfile.write(b'{"data": [{"id": "model"}]}')

    def log_message(self, *_: object) -> None:
        pass
