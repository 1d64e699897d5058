"""The store on a SQL database."""

import asyncio
import time
from collections.abc import Callable, Coroutine
from dataclasses import asdict, replace
from typing import Any, TypeVar

from sqlalchemy import Connection, insert, select, update

from wirework.core.errors import NodeError
from wirework.core.masking import MASK
from wirework.engine import run_states
from wirework.engine.ledger import Ledger
from wirework.engine.run_states import HELD, RunRefused
from wirework.engine.storage import (
    Admission,
    AlreadyAdmitted,
    Answering,
    FlowCopy,
    RunInfo,
    Secrets,
    SessionKey,
    StoredRun,
)
from wirework.engine.turn import Outcome
from wirework.store import failures, rows
from wirework.store.batches import BatchReader, BatchWriter
from wirework.store.database import Database
from wirework.store.flush import give_tickets, keep_copy
from wirework.store.holding import Ending, Holding
from wirework.store.presence import Presence
from wirework.store.schema import answers, memories, runs
from wirework.store.sealing import opened, sealed
from wirework.store.status import find_run
from wirework.store.writer import Writer

T = TypeVar("T")

_POLL_SECONDS = 0.005


class SqlStore:
    """Meets `Store`. Making one opens the database, and brings it up to date."""

    def __init__(self, url: str) -> None:
        self.database = Database(url)
        self.presence = Presence(self.database.file)
        self._writer = Writer(self.database, self.presence)

    def close(self) -> None:
        self._writer.close()
        self.presence.close()
        self.database.close()

    async def query(self, work: Callable[[Connection], T], *, writes: bool = False) -> T:
        """Do work in one transaction, off the event loop."""

        def in_transaction() -> T:
            with self.database.writing() if writes else self.database.reading() as connection:
                try:
                    return work(connection)
                except RunRefused:
                    raise
                except NodeError as error:
                    raise RunRefused("conflict", error.message) from None
                except (ValueError, LookupError, TypeError, AttributeError, RuntimeError) as error:
                    raise failures.damaged(self.database.place) from error

        return await asyncio.to_thread(in_transaction)

    async def _query_run(self, run_id: str, work: Callable[[Connection], T], *, writes: bool = False) -> T:
        # A run that has just begun has no row until the writer's next round.
        while self._writer.is_unwritten(run_id):
            await asyncio.sleep(_POLL_SECONDS)
        return await self.query(work, writes=writes)

    async def begin(self, info: RunInfo, secrets: Secrets, admission: Admission) -> Holding:
        self.database.check_process()
        if admission.key is None:
            holding = Holding(info, secrets, self._writer.flush, admission=admission)
            self._writer.hold(holding)
            return holding

        async def admit() -> Holding:
            await self.query(lambda connection: self._admit_once(connection, info, secrets, admission), writes=True)
            return Holding(info, secrets, self._writer.flush)

        holding_once = await self._hold(admit())
        assert holding_once is not None
        return holding_once

    def _admit_once(self, connection: Connection, info: RunInfo, secrets: Secrets, admission: Admission) -> None:
        same = select(runs.c.id, runs.c.fingerprint).where(
            runs.c.admission_key == admission.key, runs.c.flow == info.flow
        )
        if earlier := connection.execute(same).first():
            raise AlreadyAdmitted(earlier.id, earlier.fingerprint)
        self.presence.announce()
        keep_copy(connection, info.copy, secrets)
        row = rows.new_run(info, admission, self.presence.name, secrets.masker)
        give_tickets(connection, [row])
        connection.execute(insert(runs), row)

    async def flow_copy(self, run_id: str, secrets: Secrets | None) -> FlowCopy:
        """Without `secrets`, any that stand in its text stay masked."""
        reveal = None if secrets is None else secrets.reveal
        return await self._query_run(run_id, lambda c: rows.read_copy(c, find_run(c, self.presence, run_id)[0], reveal))

    async def take_up(
        self, run_id: str, secrets: Secrets, answering: Answering | None = None, *, by_server: bool = False
    ) -> Holding | None:
        def claim(connection: Connection) -> Callable[[], Holding] | None:
            run, status = find_run(connection, self.presence, run_id, lock=True)
            if answering is None and not run_states.needs_resuming(run_id, status):
                return None
            if answering is not None:
                answered = [step.key for step in rows.read_answers(connection, run_id, None)]
                question = run_states.question_to_answer(
                    run_id, status, rows.asked_by(run), answered, answering.question
                )
                row = {"run_id": run_id, "question": question, "answered": time.time()}
                connection.execute(insert(answers), row | sealed("answer", asdict(answering.answer), secrets.masker))
                if status in HELD:
                    return None
            reader = BatchReader(secrets.reveal)
            past = [
                *rows.read_entries(connection, run_id, reader),
                *rows.read_answers(connection, run_id, secrets.reveal),
            ]
            request, copy = rows.request_of(run, secrets.reveal), rows.read_copy(connection, run, secrets.reveal)
            info = RunInfo(run_id, run["flow"], run["started"], request, copy)
            fence = self._claim(connection, dict(run), by_server)
            batches = BatchWriter(run_id, reader.next_number, reader.messages)
            return lambda: Holding(info, secrets, self._writer.flush, fence=fence, past=past, batches=batches)

        async def take() -> Holding | None:
            make = await self._query_run(run_id, claim, writes=True)
            return None if make is None else make()

        return await self._hold(take())

    def _claim(self, connection: Connection, run: dict[str, Any], by_server: bool) -> int:
        self.presence.announce()
        give_tickets(connection, [run])
        fence: int = run["fence"] + 1
        changes = {
            "status": "running" if run["session_key"] is None else "queued",
            "finished": None,
            "holder": self.presence.name,
            "fence": fence,
            # A cancel that came too late for a run that then failed.
            "cancel_wanted": False,
            "ticket": run["ticket"],
            "by_server": run["by_server"] or by_server,
        }
        connection.execute(update(runs).where(runs.c.id == run["id"]).values(changes))
        return fence

    async def _hold(self, claiming: Coroutine[Any, Any, Holding | None]) -> Holding | None:
        """A claim goes through even if its caller is cancelled; the run must then not stay held by nobody."""
        claim = asyncio.create_task(claiming)
        try:
            holding = await asyncio.shield(claim)
        except asyncio.CancelledError:
            claim.add_done_callback(self._give_back)
            raise
        if holding is not None:
            self._writer.hold(holding)
        return holding

    def _give_back(self, claim: "asyncio.Task[Holding | None]") -> None:
        if not claim.cancelled() and claim.exception() is None and (holding := claim.result()) is not None:
            holding.ending = Ending(Outcome("interrupted"), Ledger(holding.past).total_usage(), {})
            self._writer.hold(holding)

    async def cancel(self, run_id: str) -> None:
        def cancel(connection: Connection) -> None:
            run, status = find_run(connection, self.presence, run_id, lock=True)
            run_states.check_cancellable(run_id, status)
            if run["status"] != "cancelled":
                changes = {"cancel_wanted": True} if status in HELD else rows.cancelled()
                connection.execute(update(runs).where(runs.c.id == run_id).values(changes))

        await self._query_run(run_id, cancel, writes=True)

    async def read(self, run_id: str, *, entries: bool = True) -> StoredRun:
        return await self.read_on(run_id, BatchReader() if entries else None)

    async def read_unmasked(self, run_id: str, secrets: Secrets) -> StoredRun:
        """With its request and entries as the nodes saw them, for another run to go on from. Never show it."""

        def read(connection: Connection) -> StoredRun:
            run, status = find_run(connection, self.presence, run_id)
            entries = rows.read_entries(connection, run_id, BatchReader(secrets.reveal))
            return replace(rows.stored_run(run, status, entries), request=rows.request_of(run, secrets.reveal))

        return await self._query_run(run_id, read)

    async def read_on(self, run_id: str, reader: BatchReader | None) -> StoredRun:
        """With only the entries that the reader has not had yet, for following a run."""

        def read(connection: Connection) -> StoredRun:
            run, status = find_run(connection, self.presence, run_id)
            return rows.stored_run(run, status, () if reader is None else rows.read_entries(connection, run_id, reader))

        return await self._query_run(run_id, read)

    async def recall(self, session: SessionKey, owner: str, turns: int, secrets: Secrets) -> list[Any]:
        theirs = select(memories).where(
            memories.c.session_key == rows.session_digest(session), memories.c.owner == owner
        )
        newest = theirs.order_by(memories.c.id.desc()).limit(min(turns, 2**31))

        def reveal(name: str) -> str:
            # A secret that has been removed since must not end the session.
            return secrets.reveal(name) or MASK

        return await self.query(lambda c: [opened(row, "entry", reveal) for row in c.execute(newest).mappings()][::-1])
