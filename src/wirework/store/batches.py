"""The stored form of a journal: a row for each batch of entries.

A row has an outline (numbers, times, kinds and paths) and the contents that the outline takes in order. Only the
contents are sealed, so no secret can hide a part of the structure. A message is written once in a run, and is its
number after that. This is a stored format: change it only with a migration.

    step     [0, kind, key]                                     takes its value
    event    [1, seq, time, type, node]                         takes its data
    message  [2, format_type, source_node, timestamp]           takes its content and its metadata
    record   [3, seq, time, node, status, started, finished, inputs, outputs, usage]   takes [logs, error, reason]
"""

import json
from collections.abc import Iterable, Iterator
from typing import Any

from sqlalchemy import RowMapping

from wirework.core.masking import Masker
from wirework.core.messages import StandardMessage
from wirework.core.values import json_text
from wirework.engine.events import Event
from wirework.engine.journal import Entry, Step
from wirework.engine.records import Messages, NodeRecord, Spend
from wirework.store.sealing import Reveal, opened, sealed, to_bytes

_STEP, _EVENT, _MESSAGE, _RECORD = range(4)
# Times are whole microseconds, which are written several times as fast as floats.
_MICRO = 1_000_000


class BatchWriter:
    def __init__(self, run_id: str, next_number: int = 0, messages: Iterable[StandardMessage] = ()) -> None:
        self._run_id = run_id
        self._next_number = next_number
        # Keeping each message keeps its id from being used again.
        self._messages = list(messages)
        self._numbers = {id(message): number for number, message in enumerate(self._messages)}

    def row(self, entries: Iterable[Entry], masker: Masker) -> dict[str, Any]:
        outline: list[Any] = []
        contents: list[Any] = []
        for entry in entries:
            if isinstance(entry, Step):
                outline.append((_STEP, entry.kind, entry.key))
                contents.append(entry.value)
            elif isinstance(entry.data, NodeRecord):
                self._add_record(entry, entry.data, outline, contents)
            else:
                outline.append((_EVENT, entry.seq, int(entry.time * _MICRO), entry.type, entry.node))
                contents.append(entry.data)
        self._next_number += 1
        row = {"run_id": self._run_id, "number": self._next_number - 1, "outline": to_bytes(json_text(outline))}
        return row | sealed("contents", contents, masker)

    def _add_record(self, event: Event, record: NodeRecord, outline: list[Any], contents: list[Any]) -> None:
        inputs = self._numbered(record.inputs, outline, contents)
        outputs = self._numbered(record.outputs, outline, contents)
        times = round(record.started * _MICRO), round((record.finished or 0) * _MICRO)
        usage = None if record.usage is None else record.usage.to_dict()
        head = _RECORD, event.seq, int(event.time * _MICRO), event.node, record.status
        outline.append((*head, *times, inputs, outputs, usage))
        contents.append((record.logs, record.error, record.reason))

    def _numbered(self, messages: Messages, outline: list[Any], contents: list[Any]) -> dict[str, int]:
        numbered = {}
        for port, message in messages.items():
            number = self._numbers.get(id(message))
            if number is None:
                number = self._numbers[id(message)] = len(self._messages)
                self._messages.append(message)
                outline.append((_MESSAGE, message.format_type, message.source_node, message.timestamp))
                contents += message.content, message.metadata
            numbered[port] = number
        return numbered


class BatchReader:
    """Takes a run's rows in order, from the first."""

    def __init__(self, reveal: Reveal | None = None) -> None:
        self.next_number = 0
        self.messages: list[StandardMessage] = []
        self._reveal = reveal

    def entries(self, row: RowMapping) -> Iterator[Entry]:
        if row["number"] != self.next_number:
            raise ValueError("a batch is missing")
        self.next_number += 1
        take = iter(opened(row, "contents", self._reveal)).__next__
        for tag, *fields in json.loads(row["outline"].decode("utf-8", "surrogatepass")):
            if tag == _STEP:
                yield Step(fields[0], fields[1], take())
            elif tag == _EVENT:
                yield Event(fields[0], fields[1] / _MICRO, fields[2], fields[3], take())
            elif tag == _MESSAGE:
                self.messages.append(StandardMessage(take(), take(), *fields))
            else:
                yield self._record(fields, take())

    def _record(self, fields: list[Any], contents: list[Any]) -> Event:
        seq, time, node, status, started, finished, inputs, outputs, usage = fields
        logs, error, reason = contents
        given, made = ({port: self.messages[number] for port, number in side.items()} for side in (inputs, outputs))
        spend = None if usage is None else Spend(**usage)
        record = NodeRecord(status, started / _MICRO, finished / _MICRO, given, made, logs, error, reason, spend)
        return Event(seq, time / _MICRO, "node_finished", node, record)
