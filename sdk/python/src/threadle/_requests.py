"""Turns the client's arguments into the parts that several requests share."""

import os
import uuid
from collections.abc import Callable, Mapping
from datetime import timedelta
from pathlib import Path
from typing import TypedDict

from google.protobuf.duration_pb2 import Duration

from ._events import Event
from ._records import ThreadState
from .v1 import thread_pb2 as pb
from .v1.status_pb2 import TakeOverRequest
from .v1.workflow_pb2 import WorkflowSource

Workflow = str | WorkflowSource
"""An added workflow's name, or what `workflow_from_file` or `workflow_from_text` returned."""

OnEvent = Callable[[Event], object]


class RunOptions(TypedDict, total=False):
    """The keyword arguments of every call that runs a thread."""

    agent: str
    """The agent for every role. `run` remembers it; elsewhere it lasts for this run."""
    until_role: str
    """Go idle when this role is next."""
    max_steps: int
    max_tokens: int
    max_time: float
    """In seconds. Reaching any limit suspends the thread."""
    detach: bool
    """Return as soon as the run is stored, with the thread still running."""
    on_event: OnEvent
    request_id: str
    """Repeating a call under the same id returns the first result. A new one by default."""


def request_id(chosen: str | None = None) -> str:
    return chosen or str(uuid.uuid4())


def duration(seconds: float | None) -> Duration | None:
    if seconds is None:
        return None
    value = Duration()
    value.FromTimedelta(timedelta(seconds=seconds))
    return value


def run_options(options: RunOptions) -> pb.RunOptions:
    # Python checks no names in **options, and a misspelt limit must not be ignored.
    if unknown := options.keys() - RunOptions.__optional_keys__:
        raise TypeError(f"unexpected keyword argument {min(unknown)!r}")
    return pb.RunOptions(
        agent=options.get("agent", ""),
        until_role=options.get("until_role", ""),
        max_steps=options.get("max_steps", 0),
        max_tokens=options.get("max_tokens", 0),
        max_time=duration(options.get("max_time")),
        detach=options.get("detach", False),
        detail=pb.DETAIL_UNSPECIFIED if "on_event" in options else pb.DETAIL_RESULT,
    )


def new_thread(
    workflow: Workflow, prompt: str, agent: str, cwd: str | Path, labels: Mapping[str, str] | None
) -> pb.NewThread:
    thread = pb.NewThread(prompt=prompt, agent=agent, cwd=os.fspath(cwd), labels=labels)
    choose_workflow(thread, workflow)
    return thread


def choose_workflow(request: pb.NewThread | TakeOverRequest, workflow: Workflow) -> None:
    if isinstance(workflow, str):
        request.workflow_name = workflow
    else:
        request.source.CopyFrom(workflow)


def thread_filter(
    state: ThreadState | None, workflow: str, labels: Mapping[str, str] | None, reason: str
) -> pb.ThreadFilter:
    number = pb.ThreadState.Value(f"THREAD_STATE_{(state or 'unspecified').upper()}")
    return pb.ThreadFilter(state=number, workflow=workflow, labels=labels, reason=reason)
