"""What travels on the bus, as plain Python values. `bus.proto` describes each field."""

import json
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property
from typing import Any, Self

from .v1 import bus_pb2 as pb


def to_json(payload: object) -> str:
    text = json.dumps(payload, ensure_ascii=False, allow_nan=False, separators=(",", ":"))
    # Protobuf refuses a lone surrogate, and JSON can escape one.
    return text.encode(errors="backslashreplace").decode()


@dataclass(frozen=True)
class BusMessage:
    id: str
    sender: str
    recipient: str
    """Empty for a broadcast."""
    topic: str
    payload_json: str
    correlation_id: str
    traceparent: str
    sent_at: datetime
    reply_by: datetime | None
    """Only on a request: when its sender stops waiting."""

    @cached_property
    def payload(self) -> Any:
        return json.loads(self.payload_json)

    @classmethod
    def _read(cls, message: pb.BusMessage) -> Self:
        return cls(
            id=message.message_id,
            sender=message.sender,
            recipient=message.recipient,
            topic=message.topic,
            payload_json=message.payload_json,
            correlation_id=message.correlation_id,
            traceparent=message.traceparent,
            sent_at=message.sent_at.ToDatetime(UTC),
            reply_by=message.reply_by.ToDatetime(UTC) if message.HasField("reply_by") else None,
        )


@dataclass(frozen=True)
class Receipt:
    message_id: str
    duplicate: bool
    """Nothing was added: the id had been sent before, or the request had been answered."""
    recipients: int
    skipped: list[str]
    """The subscribers that missed a broadcast because their mailboxes were full."""

    @classmethod
    def _read(cls, receipt: pb.Receipt) -> Self:
        return cls(receipt.message_id, receipt.duplicate, receipt.recipients, [*receipt.skipped])


@dataclass(frozen=True)
class DeadLetter:
    id: str
    message: BusMessage
    reason: str
    attempts: int
    died_at: datetime

    @classmethod
    def _read(cls, letter: pb.DeadLetter) -> Self:
        message, died_at = BusMessage._read(letter.message), letter.died_at.ToDatetime(UTC)
        return cls(letter.id, message, letter.reason, letter.attempts, died_at)
