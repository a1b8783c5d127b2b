"""Write Threadle workers and drive threads. The generated stubs are in `threadle.v1`."""

from ._blocking import Client, Mailbox, Subscription
from ._chat_records import BtwExchange, ChatReply, ChatSession, Question
from ._client import AsyncClient
from ._errors import PermanentError, ThreadleError
from ._events import Activity, Event, Finished, StateChanged, StepMade, ToolResult, TurnStarted
from ._mailbox import AsyncMailbox
from ._messages import BusMessage, DeadLetter, Receipt
from ._plans import Plan, PlanTask
from ._records import Answer, Message, Step, Thread, ThreadState, ToolCall, Usage
from ._requests import RunOptions
from ._status import Handoff, Status
from ._subscription import AsyncSubscription, Delivery
from ._turn import AsyncTurn, Reply, Session, Turn
from ._worker import Worker
from ._workflow import workflow_from_file, workflow_from_text

__all__ = [
    "Activity",
    "Answer",
    "AsyncClient",
    "AsyncMailbox",
    "AsyncSubscription",
    "AsyncTurn",
    "BtwExchange",
    "BusMessage",
    "ChatReply",
    "ChatSession",
    "Client",
    "DeadLetter",
    "Delivery",
    "Event",
    "Finished",
    "Handoff",
    "Mailbox",
    "Message",
    "PermanentError",
    "Plan",
    "PlanTask",
    "Question",
    "Receipt",
    "Reply",
    "RunOptions",
    "Session",
    "StateChanged",
    "Status",
    "Step",
    "StepMade",
    "Subscription",
    "Thread",
    "ThreadState",
    "ThreadleError",
    "ToolCall",
    "ToolResult",
    "Turn",
    "TurnStarted",
    "Usage",
    "Worker",
    "workflow_from_file",
    "workflow_from_text",
]
