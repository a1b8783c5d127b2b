"""Fills a store, and makes the things that the cases name with `$`."""

import asyncio
import json
import time
import uuid
from collections.abc import Awaitable, Callable
from itertools import islice
from statistics import mode
from typing import Any, TypeVar

from server import Server

from threadle import AsyncClient

T = TypeVar("T")


def until(condition: Callable[[], T | None]) -> T:
    deadline = time.monotonic() + 60
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.005)
    return value


async def crowd(server: Server, threads: int) -> None:
    """Threads of ten steps and a tenth as many chats, of which a tenth are active; and the rest."""

    async def repeat(count: int, make: Callable[[int], Awaitable[object]]) -> None:
        numbers = iter(range(count))

        async def make_some() -> None:
            for number in numbers:
                await make(number)

        await asyncio.gather(*(make_some() for _ in range(64)))

    async def thread(number: int) -> None:
        await client.run(
            "relay",
            f"Mend till number {number}.",
            agent="rehearsal",
            labels={"number": str(number), "team": f"team-{number % 2}"},
            max_steps=9 if number % 20 == 1 else 0,
            until_role="r10" if number % 20 == 2 else "",
        )

    async def chat(number: int) -> None:
        metadata = {"number": str(number)}
        session = await client.create_session(agent="rehearsal", metadata=metadata, ttl=0)
        await client.chat(session.id, f"Explain till number {number}.")
        if number % 10:
            await client.close_session(session.id)

    async def plan(number: int) -> None:
        await client.join_plan((await client.start_plan(fan_out, "a", agent="rehearsal")).id)

    async def question(number: int) -> None:
        await client.join((await client.run("review-loop", "Ask a human.", detach=True)).id)

    async def mail(number: int) -> None:
        await client.mailbox("bench").send(f"agent-{number % (threads // 100)}", number)

    fan_out = server.file("plan.yaml")
    async with AsyncClient(server.address, token=server.token) as client:
        for share, make in [(1, thread), (10, chat), (100, plan), (100, question), (10, mail)]:
            await repeat(threads // share, make)


def fill(server: Server, threads: int, longest: int) -> dict[str, str]:
    """Returns the ids and page tokens that stay. The oldest are the hardest to find in a list."""
    client = server.client
    for name in ("relay.yaml", "review-loop.yaml"):
        client.add_workflow(server.file(name))
    long = client.run("review-loop", "Go.", agent="worker", labels={"steps": str(longest)})
    kept = {"long": long.id, "long_head": long.head, "early": [*client.steps(long.id)][-2].id}
    kept["long_chat"] = client.create_session(agent="worker", ttl=0).id
    for _ in range(longest // 2):
        client.chat(kept["long_chat"], "Go on.")
    items = "\n".join(map(str, range(longest // 10)))
    wide = client.start_plan(server.file("plan.yaml"), items, agent="rehearsal")
    kept["wide_plan"] = client.join_plan(wide.id).id
    asyncio.run(crowd(server, threads))
    kept["question"] = next(client.questions()).id
    kept["plan"] = next(client.plans()).id
    for name, request in {
        "threads": "ListThreads",
        "steps": f'ListSteps thread_id: "{long.id}" omit_bodies: true',
        "sessions": "ListSessions",
        "messages": f'ListMessages session_id: "{kept["long_chat"]}" newest_first: true',
        "questions": "ListQuestions",
        "plans": "ListPlans",
        "statuses": "ListStatuses all: true",
        "changes": "ListChanges",
    }.items():
        token = ""
        while after := server.rpc(
            f'{request} page_size: 500 page_token: "{token}"'
        ).next_page_token:
            token = after
        kept[f"last_{name}"] = token
    return kept


class Things(dict[str, str]):
    """A name that is not kept is a method here, which makes a new thing before the clock starts."""

    def __init__(self, server: Server, kept: dict[str, str], size: int = 2048) -> None:
        super().__init__(kept, server=server.address, token=server.token, size=str(size))
        self.server, self.client = server, server.client
        self["thread"] = self.ended()
        self["first_draft"] = self.client.get(self["thread"]).head
        self["step"] = self.client.poke(self["thread"], "Again.").head
        self["prefix"], self["step_prefix"] = self["thread"][:8].lower(), self["step"][:8].lower()
        self["chat"] = self.new_chat()

    def __missing__(self, name: str) -> Any:
        return getattr(self, name)()

    def unique(self) -> str:
        return uuid.uuid4().hex

    def ambiguous(self) -> str:
        """There are only 32 first letters."""
        return mode(thread.id[0] for thread in islice(self.client.threads(), 33))

    def ended(self) -> str:
        return self.client.run(
            "review-loop", "Go.", agent="worker", labels={"bytes": self["size"]}
        ).id

    def idle(self) -> str:
        return self.client.start("relay", "Go.", agent="rehearsal").id

    def rehearsed(self) -> str:
        return self.client.execute(self.idle()).id

    def model_step(self) -> str:
        return self.client.run("review-loop", "Go.").head

    def suspended(self) -> str:
        """Its label `only`."""
        labels = {"only": self.unique()}
        return self.client.run(
            "relay", "Go.", agent="rehearsal", labels=labels, max_steps=9
        ).labels["only"]

    def running(self) -> str:
        labels = {"hold": "yes"}
        thread = self.client.run("review-loop", "Go.", agent="worker", labels=labels, detach=True)
        self.server.callback(self.client.cancel, thread.id)
        return thread.id

    def new_chat(self) -> str:
        session = self.client.create_session(agent="worker").id
        self.client.chat(session, self["size"])
        return session

    def model_chat(self) -> str:
        return self.client.chat(self.client.create_session().id, "Hello.").session_id

    def busy_chat(self) -> str:
        session = self.client.create_session(agent="worker").id
        self.server.http(f"POST /chats/{session}/send text=hold")
        return session

    def paused_chat(self) -> str:
        return self.client.pause_session(self.new_chat()).id

    def new_question(self) -> str:
        thread = self.client.run("review-loop", "Ask a human.", detach=True).id
        return until(lambda: next(self.client.questions(thread), None)).id

    def failed_plan(self) -> str:
        plan = self.client.start_plan(self.server.file("failing.yaml"), agent="rehearsal")
        return self.client.join_plan(plan.id).id

    def supervisor(self) -> str:
        return str(self.server.rpc('OpenSupervisor project: "work"').session_id)

    def memory(self) -> str:
        return str(self.server.rpc(f'AddMemory project: "work" text: "{self.unique()}"').memory.id)

    def new_token(self) -> str:
        return str(
            self.server.rpc(f'CreateToken name: "{self.unique()}" scopes: "read"').token.name
        )

    def full_mailbox(self) -> str:
        self.client.mailbox("bench").send(address := self.unique(), 1)
        return address

    def letter(self) -> str:
        """A dead letter to `bench`."""
        mailbox = self.client.mailbox("bench")
        mailbox.send("bench", 1)
        self.server.command("bus receive --as bench -n 1 --refuse no")
        return until(lambda: [*mailbox.dead_letters()])[-1].id

    def log(self) -> str:
        """A log of Claude Code's, with one question and its answer."""
        name, said = self.unique(), {"user": "Hello.", "assistant": "x " * (int(self["size"]) // 2)}
        record = {"sessionId": name, "cwd": "/work", "timestamp": "2026-01-01T00:00:00Z"}
        lines = [
            json.dumps(record | {"type": role, "uuid": role, "message": {"content": content}})
            for role, content in said.items()
        ]
        (self.server.work / "log.jsonl").write_text("\n".join([*lines, ""]))
        return "log.jsonl"
