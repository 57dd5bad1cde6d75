"""A worker process: builds its environments, then answers its link until that closes."""

from __future__ import annotations

import contextlib
import faulthandler
import io
import json
import os
import select
import sys
import traceback
from time import perf_counter_ns

from envserver.link.block import (
    BUSY_NANOSECONDS,
    CLOSED,
    EXTRA_NANOSECONDS,
    FINISHING,
    VIEW_ASKED,
    WATCHED,
)
from envserver.link.ends import Link
from envserver.link.inheritance import LINK, WHERE_SIGNAL, Descriptors, contents_of
from envserver.link.kernel import kernel
from envserver.link.kernel.job_control import leave_terminal
from envserver.link.turns import COMMAND, DONE, REPLAY, RESET, RESULT, SEQUENCE, STEP
from envserver.recordings.excerpts import add_recording
from envserver.wire import envserver_pb2 as pb
from envserver.wire.plan import Kind, Plan
from envserver.wire.program import Program
from envserver.worker import packing
from envserver.worker.commands import Commands
from envserver.worker.debugging import handle_breakpoints
from envserver.worker.errors import RefusedError, UnsendableError
from envserver.worker.explaining import explain
from envserver.worker.loading.loader import EnvFns, Loader
from envserver.worker.loading.sources import digest_sources, loaded_code, require_unchanged
from envserver.worker.loading.threads import use_threads
from envserver.worker.loading.trial import Trial
from envserver.worker.permits import Operation, with_a_permit
from envserver.worker.recycling import Recycler
from envserver.worker.replaying import Replayer
from envserver.worker.sequences.runner import SequenceRunner
from envserver.worker.snapshots.forking import Snapshots
from envserver.worker.views.watching import WatchResponder

_IDLE_SECONDS = 2.0  # Between two looks at whether anybody is left to ask anything.


class LinkClosedError(Exception):
    """The session is over."""


def main() -> None:
    """Its one argument names its descriptors."""
    leave_terminal()
    run_worker(json.loads(sys.argv[1]))


def run_worker(descriptors: Descriptors, env_fns: EnvFns | None = None) -> None:
    for descriptor in descriptors.values():
        os.set_inheritable(descriptor, False)
    recycled_state = descriptors.pop("state", None)
    worker = Worker(descriptors, env_fns)
    _prepare_process(worker.plan, descriptors["control"])
    try:
        if recycled_state is not None:
            worker.resume(recycled_state)
        elif not worker.start(is_clone=False):
            raise LinkClosedError
        while worker.serve():
            pass
    except (LinkClosedError, KeyboardInterrupt):
        worker.close()
    except SystemExit as leaving:
        # The server reports this by the exit code. Leaving at once keeps a simulator's threads
        # from holding the process, and so the client, in limbo.
        if isinstance(leaving.code, int | None):
            _exit(leaving.code or 0, "")
        _exit(1, f"{leaving.code}\n")
    except BaseException:
        _exit(1, traceback.format_exc())


def _prepare_process(plan: Plan, control: int) -> None:
    if plan.original:
        packing.allow_objects()
        if plan.debug:  # `multiprocessing` has put an empty file in its place.
            sys.stdin = os.fdopen(0, closefd=False)
    if not plan.original or plan.offer.python:
        sys.argv[:] = ["envserver-worker"]  # Some simulators parse it.
    if not plan.original:
        kernel.die_first()
    kernel.set_process_name("env-worker")
    faulthandler.enable(control)  # The host puts the stack into the failure.
    faulthandler.register(WHERE_SIGNAL, control)
    if isinstance(sys.stdout, io.TextIOWrapper):  # A pipe would hold prints back until the end.
        sys.stdout.reconfigure(line_buffering=True)
    if plan.threads:
        use_threads(plan.threads)


def _code_that_stays(plan: Plan) -> set[str] | None:
    """What a restart would not load anew. None if there will be no restart."""
    if plan.restarts == "spawn":  # It imports the script's modules, but gets copies of its classes.
        return {"__main__", "__mp_main__"}
    return loaded_code() if plan.restarts else None


def _exit(code: int, last_words: str) -> None:
    with contextlib.suppress(Exception):
        sys.stdout.flush()
        print(last_words, end="", file=sys.stderr, flush=True)
    os._exit(code & 0xFF)


class Worker:
    def __init__(self, descriptors: Descriptors, env_fns: EnvFns | None) -> None:
        self._descriptors, self._env_fns = descriptors, env_fns
        self._connect()
        self.commands = Commands(self.plan, self._link)
        self._snapshots = Snapshots(descriptors)
        self._follow_link()
        os.register_at_fork(after_in_child=self._leave_link)

    def _connect(self) -> None:
        plan = self.plan = Plan.from_json(contents_of(self._descriptors["plan"]).decode())
        ends, workers = [self._descriptors[name] for name in LINK], len(plan.worker_sizes)
        self._link = Link(ends, workers, plan.max_message, plan.spins)
        self._words = self._link.words(plan.worker)
        handle_breakpoints(plan.debug, self._descriptors["block"])

    def _follow_link(self) -> None:
        plan, link, commands = self.plan, self._link, self.commands
        self._responder = WatchResponder(plan, link, commands)
        block = self._descriptors["block"]
        step = with_a_permit(commands.step, plan, block)
        self._sequences = SequenceRunner(plan, link, commands, step, self._responder.follow)
        self._operations: dict[int, Operation] = {
            STEP: step,
            RESET: with_a_permit(commands.reset, plan, block),
            SEQUENCE: self._sequences.run,
            REPLAY: Replayer(plan, link, commands).run,
            COMMAND: commands.run,
        }
        stateful = self._responder, self._sequences
        self._recycler = Recycler(
            plan, self._descriptors, link, commands, stateful, self._snapshots
        )

    def _leave_link(self) -> None:
        """A simulator's forked child must not hold the link open once the worker has died."""
        self._link.close()

    def start(self, is_clone: bool) -> bool:
        """Whether the environments could be made."""
        plan, answer = self.plan, self._link.turns.answer
        # The client's timeout starts at the answer to this, so that it leaves out Python's start.
        answer(plan.worker, DONE, b"")
        self._await_turn()
        lasting = _code_that_stays(plan)
        trial = Trial() if plan.trial else None
        try:
            if not is_clone:
                require_unchanged(plan.sources)
                self._build()
                self._recycler.sources = {} if lasting is None else digest_sources(lasting)
            built = pb.Built(opened=self.commands.open(), sources=self._recycler.sources)
            if not is_clone:
                self._recycler.check_room()
        except Exception as error:
            built = pb.Built(failure=explain(error, plan, self._words, "while it was being made"))
        answer(plan.worker, RESULT, built.SerializeToString())
        if trial and built.HasField("opened"):
            self._await_turn()
            answer(plan.worker, DONE, trial.report(plan, self.commands.group.envs[0]))
        return built.HasField("opened")

    def _build(self) -> None:
        inherited = self._descriptors.get("program")
        program = Program() if inherited is None else Program.from_bytes(contents_of(inherited))
        self.commands.build(Loader(self.plan, program, self._env_fns))

    def resume(self, recycled_state: int) -> None:
        self._build()
        self._recycler.resume(recycled_state)

    def serve(self) -> bool:
        """Answer commands until one forks this worker. Returns whether to go on."""
        commands, words, state = self.commands, self._words, self.commands.group.state
        turns, index, timed = self._link.turns, self.plan.worker, self.plan.timed
        operations, recorder = self._operations, commands.recorder
        is_mirrored = self.plan.mirrors_journals and recorder
        while True:  # Python 3.11 would never specialise a loop with a condition.
            turn = turns.await_turn(index, _IDLE_SECONDS) or self._await_turn()
            if turn not in operations:
                return self._fork()
            start = timed and turn in (STEP, SEQUENCE) and perf_counter_ns()
            try:
                if state.closed:
                    commands.group.require_open()
                answer = operations[turn](turns.message(index))
                kind, message = (
                    (DONE, answer)
                    if isinstance(answer, bytes)
                    else (RESULT, answer.SerializeToString())
                )
                if len(message) > commands.room:
                    raise self._too_large(message)
                if turn == COMMAND and recorder:
                    recorder.after_command()
            except Exception as error:
                kind, message = RESULT, self._failure(error, turn)
            if start:
                words[BUSY_NANOSECONDS] += perf_counter_ns() - start
            if is_mirrored:
                turns.answer(index, RESULT, self._with_journal_news(kind, message))
            else:
                turns.answer(index, kind, message)
            if turn >= SEQUENCE:  # Before the answer, this would make it late.
                words[EXTRA_NANOSECONDS] = 0
            if words[WATCHED]:  # Only now, while the client is busy with the result.
                self._responder.follow(turn, kind)

    def _with_journal_news(self, kind: int, message: bytes) -> bytes:
        """Two serialised messages, joined, are their merger."""
        result = pb.Result(frame=pb.Frame(side=message)) if kind == DONE else pb.Result()
        room = self.commands.room - len(message)
        result.journal_news = self.commands.require_recorder().writer.news(room)
        return result.SerializeToString() + (b"" if kind == DONE else message)

    def close(self) -> None:
        """Nobody has asked for it, so nobody hears of an error."""
        self._words[FINISHING] |= bool(self.plan.original)  # The originals are waited for.
        with contextlib.suppress(Exception):
            self.commands.close()

    def _fork(self) -> bool:
        pid, writer = os.getpid(), self.commands.recorder and self.commands.recorder.writer
        journal = writer.read() if writer else b""  # For the copy, as this worker will write on.
        try:
            self.commands.group.require_open()
            forked, descriptors = self._snapshots.take(self.commands.group.envs)
        except RefusedError as error:
            forked = pb.Forked(failure=explain(error, self.plan, self._words, "in a snapshot"))
        if forked is None:
            return self._go_on_as_clone(descriptors, journal)
        if os.getpid() != pid and writer:
            writer.attach(self._link, self.plan.worker, journal)
        if os.getpid() != pid and self.plan.kind is Kind.SINGLE:
            forked.shape.CopyFrom(self.commands.shape)
        self._link.turns.answer(self.plan.worker, RESULT, forked.SerializeToString())
        return True

    def _go_on_as_clone(self, descriptors: Descriptors, journal: bytes) -> bool:
        self._link.close()
        os.close(self._descriptors["plan"])
        self._descriptors |= descriptors
        self._connect()
        self.commands.attach(self.plan, self._link)
        if self.commands.recorder:
            self.commands.recorder.writer.attach(self._link, self.plan.worker, journal)
        self._follow_link()
        return self.start(is_clone=True)

    def _await_turn(self) -> int:
        """Attend to the server until a command comes."""
        turns, words = self._link.turns, self._words
        while not words[CLOSED] and self._has_a_driver():
            if words[VIEW_ASKED]:
                self._responder.answer()
            if turn := turns.await_turn(self.plan.worker, _IDLE_SECONDS):
                return turn
        raise LinkClosedError

    def _has_a_driver(self) -> bool:
        """The pipe reports an error once nobody is left to read it."""
        poller = select.poll()
        poller.register(self._link.descriptors[2], 0)
        return not poller.poll(0)

    def _too_large(self, message: bytes) -> UnsendableError:
        limit = self.plan.max_message
        return UnsendableError(
            None,
            f"gave a result of {len(message) + limit - self.commands.room} bytes, past the limit "
            f"of {limit}; raise the server's --max-message-mb",
        )

    def _failure(self, error: Exception, turn: int) -> bytes:
        state = self.commands.group.state
        doing = {STEP: "step", SEQUENCE: "step", REPLAY: "a replay"}.get(
            turn, self.commands.last_name
        )
        doing, state.resetting = "reset" if state.resetting or turn == RESET else doing, False
        failure = explain(error, self.plan, self._words, f"in {doing}")
        self._sequences.saved_tape.add_to(failure)
        if recorder := self.commands.recorder:
            add_recording(failure, self.plan, recorder.writer.read())
            recorder.fail(failure, is_replay=turn == REPLAY)
        return pb.Result(failure=failure).SerializeToString()
