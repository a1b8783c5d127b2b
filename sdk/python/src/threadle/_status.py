"""Status documents, which say where a thread or a session stands, and taking its work over."""

from collections.abc import AsyncGenerator
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path
from typing import Literal, Self

import grpc

from ._connection import Connection
from ._records import enum_word
from ._requests import Workflow, choose_workflow
from ._requests import request_id as id_or_new
from .v1 import status_pb2 as pb
from .v1.status_pb2_grpc import StatusServiceStub

WorkKind = Literal["thread", "chat", "imported"]
WorkState = Literal["blocked", "running", "idle", "finished"]


@dataclass(frozen=True)
class Status:
    """Where some work stands. `message` has the rest, such as its events, files and usage."""

    id: str
    kind: WorkKind
    state: WorkState
    project: str
    goal: str
    phase: str
    progress: str
    blockers: tuple[str, ...]
    next_step: str
    updated_at: datetime
    message: pb.StatusDocument = field(repr=False)

    @classmethod
    def _read(cls, status: pb.StatusDocument) -> Self:
        return cls(
            id=status.id,
            kind=enum_word(pb.WorkKind, status.kind),
            state=enum_word(pb.WorkState, status.state),
            project=status.project,
            goal=status.goal,
            phase=status.phase,
            progress=status.progress,
            blockers=tuple(status.blockers),
            next_step=status.next_step,
            updated_at=status.updated_at.ToDatetime(UTC),
            message=status,
        )


@dataclass(frozen=True)
class Handoff:
    """A handoff card, and the session or else the thread that starts from it."""

    status: Status
    text: str
    session_id: str
    thread_id: str
    notices: tuple[str, ...]


class StatusCalls:
    _connection: Connection

    async def status(self, id: str) -> Status:
        """Where a thread or a session stands. It calls no model."""
        response = await self._connection.call(self._statuses.GetStatus, pb.GetStatusRequest(id=id))
        return Status._read(response.status)

    async def statuses(
        self,
        *,
        project: str = "",
        search: str = "",
        state: WorkState | None = None,
        kind: WorkKind | None = None,
        all: bool = False,
    ) -> AsyncGenerator[Status, None]:
        """The active work that matches, blocked first, and with `all` then the finished."""
        request = pb.ListStatusesRequest(project=project, search=search, all=all)
        request.state = pb.WorkState.Value(f"WORK_STATE_{(state or 'unspecified').upper()}")
        request.kind = pb.WorkKind.Value(f"WORK_KIND_{(kind or 'unspecified').upper()}")
        async for page in self._connection.pages(self._statuses.ListStatuses, request):
            for status in page.statuses:
                yield Status._read(status)

    async def refresh_status(self, id: str, *, agent: str = "") -> Status:
        """Has a model rewrite a status from the latest work."""
        request = pb.RefreshStatusRequest(request_id=id_or_new(), id=id, agent=agent)
        response = await self._connection.call(self._statuses.RefreshStatus, request)
        return Status._read(response.status)

    async def pull_status(
        self, id: str, question: str = "", *, agent: str = ""
    ) -> tuple[Status, str]:
        """Has a fork of the work's own agent rewrite its status, and returns its answer too."""
        request = pb.PullStatusRequest(
            request_id=id_or_new(), id=id, question=question, agent=agent
        )
        response = await self._connection.call(self._statuses.PullStatus, request)
        return Status._read(response.status), response.answer

    async def take_over(
        self,
        id: str,
        prompt: str = "",
        *,
        workflow: Workflow | None = None,
        agent: str = "",
        cwd: str | Path = "",
        request_id: str = "",
    ) -> Handoff:
        """Makes a handoff card, and a chat or an idle thread of `workflow` that starts from it."""
        request = pb.TakeOverRequest(
            request_id=id_or_new(request_id), id=id, prompt=prompt, agent=agent, cwd=str(cwd)
        )
        if workflow is not None:
            choose_workflow(request, workflow)
        response = await self._connection.call(self._statuses.TakeOver, request)
        card, notices = response.card, tuple(response.notices)
        return Handoff(
            Status._read(card.status), card.text, card.session_id, card.thread_id, notices
        )

    @cached_property
    def _statuses(self) -> StatusServiceStub:
        channel: grpc.Channel = self._connection.channel
        return StatusServiceStub(channel)
