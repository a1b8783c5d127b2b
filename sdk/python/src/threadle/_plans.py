"""Plans: graphs of tasks, each of which runs as a thread."""

from collections.abc import AsyncGenerator, Mapping
from contextlib import aclosing
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, Self

import grpc

from ._connection import Connection
from ._errors import ended_early
from ._records import enum_word
from ._requests import request_id as id_or_new
from .v1 import plan_pb2 as pb
from .v1.plan_pb2_grpc import PlanServiceStub
from .v1.workflow_pb2 import WorkflowSource


@dataclass(frozen=True)
class PlanTask:
    """A task, or an item of one. `step_id` names the step that holds its result."""

    name: str
    state: Literal["waiting", "running", "finished", "failed", "cancelled"]
    thread_id: str
    step_id: str
    reason: str

    @classmethod
    def _read(cls, task: pb.PlanTask) -> Self:
        state = enum_word(pb.TaskState, task.state)
        return cls(task.name, state, task.thread_id, task.step_id, task.reason)


@dataclass(frozen=True)
class Plan:
    """A plan as it stood when it was read. `message` has the rest, such as bids and scores."""

    id: str
    state: Literal["idle", "running", "failed", "ended", "cancelled"]
    reason: str
    result: str
    tasks: tuple[PlanTask, ...]
    reflections: tuple[pb.PlanReflection, ...]
    iterations: int
    below_threshold: bool
    message: pb.Plan = field(repr=False)

    @classmethod
    def _read(cls, plan: pb.Plan) -> Self:
        return cls(
            plan.id,
            enum_word(pb.PlanState, plan.state),
            plan.reason,
            plan.result,
            tuple(PlanTask._read(task) for task in plan.tasks),
            tuple(plan.reflections),
            plan.iterations,
            plan.below_threshold,
            plan,
        )


class PlanCalls:
    _connection: Connection

    async def start_plan(
        self,
        source: WorkflowSource,
        input: str = "",
        *,
        workflows: Mapping[str, WorkflowSource] | None = None,
        agent: str = "",
        cwd: str | Path = "",
        parallel: int = 0,
        request_id: str = "",
    ) -> Plan:
        """Sets a plan file running. `workflows` are those that it names and the server lacks."""
        request = pb.StartPlanRequest(source=source, input=input, workflows=workflows)
        return await self._start_plan(request, agent, cwd, parallel, request_id)

    async def solve(
        self,
        goal: str,
        *,
        adaptive: bool = False,
        quality_threshold: float | None = None,
        max_iterations: int = 0,
        agent: str = "",
        cwd: str | Path = "",
        parallel: int = 0,
        request_id: str = "",
    ) -> Plan:
        """Sets a plan running in which an agent splits the goal into tasks."""
        options = pb.SolveOptions(
            adaptive=adaptive, quality_threshold=quality_threshold, max_iterations=max_iterations
        )
        request = pb.StartPlanRequest(solve=options, input=goal)
        return await self._start_plan(request, agent, cwd, parallel, request_id)

    async def join_plan(self, plan_id: str) -> Plan:
        """Waits until a plan is not running."""
        request = pb.WatchPlanRequest(plan_id=plan_id, result_only=True)
        async with aclosing(self._connection.stream(self._plans.WatchPlan, request)) as stream:
            async for response in stream:
                if response.event.HasField("result"):
                    return Plan._read(response.event.result)
        raise ended_early()

    async def get_plan(self, plan_id: str) -> Plan:
        return await self._plan(self._plans.GetPlan, pb.GetPlanRequest(plan_id=plan_id))

    async def resume_plan(self, plan_id: str) -> Plan:
        """Sets a failed or idle plan running. Its finished tasks do not run again."""
        request = pb.ResumePlanRequest(request_id=id_or_new(), plan_id=plan_id)
        return await self._plan(self._plans.ResumePlan, request)

    async def cancel_plan(self, plan_id: str) -> Plan:
        """Stops a plan and its tasks for good."""
        request = pb.CancelPlanRequest(request_id=id_or_new(), plan_id=plan_id)
        return await self._plan(self._plans.CancelPlan, request)

    async def delete_plan(self, plan_id: str) -> None:
        """Deletes a plan that is not running, and the threads of its tasks."""
        request = pb.DeletePlanRequest(request_id=id_or_new(), plan_id=plan_id)
        await self._connection.call(self._plans.DeletePlan, request)

    async def plans(self) -> AsyncGenerator[Plan, None]:
        """Every plan, newest first and without its tasks, a page at a time."""
        async for page in self._connection.pages(self._plans.ListPlans, pb.ListPlansRequest()):
            for plan in page.plans:
                yield Plan._read(plan)

    @cached_property
    def _plans(self) -> PlanServiceStub:
        channel: grpc.Channel = self._connection.channel
        return PlanServiceStub(channel)

    async def _plan(self, method: Any, request: object) -> Plan:
        return Plan._read((await self._connection.call(method, request)).plan)

    async def _start_plan(
        self, request: pb.StartPlanRequest, agent: str, cwd: str | Path, parallel: int, id: str
    ) -> Plan:
        request.agent, request.cwd, request.parallel = agent, str(cwd), parallel
        request.request_id = id_or_new(id)
        return await self._plan(self._plans.StartPlan, request)
