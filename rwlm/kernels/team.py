"""The one pool of threads, and the loop with which a kernel shares its work with them.

    @kernel
    def double(team, x):
        for row in share(team, len(x), cycles_per_row):
            x[row] *= 2

    double(leader(), x)

The helpers call the same kernel with the same arguments, apart from `team`, which must come first.
So a kernel has one such loop, writes nothing outside it and never leaves it early. Tasks must not
depend on one another or on who runs them. A task that calls a kernel passes ALONE as its team,
unless it is the only task. Handing over a job takes under a microsecond, so even a single time
step can be shared.
"""

import atexit
import os
import threading
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.imputils import RefType, iternext_impl
from numba.extending import intrinsic, lower_builtin, models, register_model

from rwlm.kernels import board, pool
from rwlm.kernels.atomics import flush_denormals, peek, set_float_mode
from rwlm.kernels.jit import subkernel
from rwlm.kernels.lanes import I8, I32, I64
from rwlm.kernels.threads import thread_count

ALONE = 0
_WORTH_SHARING = 15_000  # cycles; between distant cores, a job and its data cost half as many


class _Team:
    def __init__(self, size: int) -> None:
        self.size = size
        self.cells = pool.empty((board.SEATS // 8 + size * board.LINE // 8,), np.int64)
        self.cells[:] = 0
        self.cells[board.SIZE // 8] = size
        address = self.cells.ctypes.data
        self.leader = address + board.SEATS
        seats = self.cells[board.SEATS // 8 :].reshape(size, -1)
        seats[:, board.NUMBER // 8], seats[:, board.BOARD // 8] = np.arange(size), address
        self.pipes = [os.pipe() for _ in range(1, size)]
        self.helpers = []
        if self.pipes:
            board.serve.compile((types.int64, types.int64))  # type: ignore[attr-defined]
        for number, (ear, alarm) in enumerate(self.pipes, 1):
            seats[number, board.ALARM // 8] = alarm
            arguments = self.leader + number * board.LINE, ear
            self.helpers.append(threading.Thread(target=board.serve, args=arguments, daemon=True))
            self.helpers[-1].start()

    def disband(self) -> None:
        self.cells[board.DISBANDED // 8] = 1
        for helper, (_, alarm) in zip(self.helpers, self.pipes, strict=True):
            os.write(alarm, b"\0")
            helper.join()


# A team lasts as long as the process, since another thread may be leading it; idle ones sleep.
_teams: dict[int, _Team] = {}
os.register_at_fork(after_in_child=_teams.clear)  # a child has none of the threads
_forming = threading.Lock()


@atexit.register
def _disband_teams() -> None:
    for team in _teams.values():
        team.disband()


def leader() -> int:
    """The `team` argument for a kernel that Python calls."""
    size = thread_count()
    if size not in _teams:
        with _forming:
            _teams[size] = _teams.get(size) or _Team(size)
    return _teams[size].leader


@subkernel
def seat_number(team: int) -> int:
    """Which thread this is, from 0: an index for scratch space, never for results."""
    return 0 if team == ALONE else peek(team + board.NUMBER)


@subkernel
def team_size(team: int) -> int:
    return 1 if team == ALONE else peek(peek(team + board.BOARD) + board.SIZE)


@subkernel
def mirrored(team: int, task: int, count: int) -> int:
    """The task as far from the end of a thread's own range as this one is from its start."""
    size = team_size(team)
    owner = task * size // count
    return (
        board.first_task(owner, size, count) + board.first_task(owner + 1, size, count) - 1 - task
    )


_tasks_type = type("_Tasks", (types.SimpleIteratorType,), {})("Tasks", types.int64)


@register_model(type(_tasks_type))
class _TasksModel(models.StructModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        members = [
            ("team", types.int64),
            ("shared", types.boolean),
            ("count", types.int64),
            ("done", types.EphemeralPointer(types.int64)),
            ("float_mode", types.int32),
        ]
        super().__init__(manager, kind, members)


def _call(context: Any, builder: ir.IRBuilder, function: Any, *arguments: ir.Value) -> ir.Value:
    kinds = (types.int64,) * len(arguments)
    function.compile(kinds)
    compiled = function.overloads[kinds]
    context.active_code_library.add_linking_library(compiled.library)
    return context.call_internal(builder, compiled.fndesc, compiled.signature, arguments)


def _emit_post(context: Any, builder: ir.IRBuilder, team: ir.Value, count: ir.Value) -> ir.Value:
    """Post the kernel that is being compiled, with its arguments, as a job."""
    kernel = builder.function
    result, error, _, *arguments = kernel.args  # Numba's calling convention
    saved = cgutils.alloca_once_value(builder, cgutils.make_anonymous_struct(builder, arguments))

    job = ir.Function(builder.module, board.JOB_FUNCTION, f"{kernel.name}.job")
    job.linkage = "internal"
    helper = ir.IRBuilder(job.append_basic_block())
    restored = helper.load(helper.bitcast(job.args[0], saved.type))
    arguments = [helper.extract_value(restored, index) for index in range(len(arguments))]
    unused = helper.alloca(I8, 64)
    ignored = [helper.bitcast(unused, pointer.type) for pointer in (result, error)]
    helper.call(kernel, [*ignored, job.args[1], *arguments], attrs=("noinline",))
    helper.ret_void()

    addresses = builder.ptrtoint(job, I64), builder.ptrtoint(saved, I64)
    return _call(context, builder, board.post, team, count, *addresses)


@intrinsic
def share(typing: Any, team: Any, count: Any, cycles: Any) -> Any:
    """Iterate over this thread's part of `count` tasks, each of roughly `cycles` clock cycles."""

    def emit(context: Any, b: ir.IRBuilder, signature: Any, values: Any) -> ir.Value:
        team, count, cycles = values
        tasks = context.make_helper(b, _tasks_type)
        tasks.team, tasks.count = team, count
        tasks.done = cgutils.alloca_once_value(b, I64(0))
        tasks.shared, tasks.float_mode = cgutils.false_bit, I32(0)
        with b.if_then(b.icmp_signed("!=", team, I64(ALONE))):
            tasks.float_mode = flush_denormals(b)
            is_helper = b.icmp_signed("!=", _call(context, b, seat_number, team), I64(0))
            tasks.shared = is_helper
            several = b.icmp_signed(">", count, I64(1))
            large = b.icmp_signed(">=", b.mul(count, cycles), I64(_WORTH_SHARING))
            with b.if_then(b.and_(b.not_(is_helper), b.and_(several, large))):
                tasks.shared = _emit_post(context, b, team, count)
        return tasks._getvalue()

    return _tasks_type(types.int64, types.int64, types.int64), emit


@lower_builtin("getiter", _tasks_type)
def _iterate(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> ir.Value:
    return values[0]


@lower_builtin("iternext", _tasks_type)
@iternext_impl(RefType.UNTRACKED)
def _next_task(context: Any, b: ir.IRBuilder, signature: Any, values: Any, result: Any) -> None:
    tasks = context.make_helper(b, _tasks_type, values[0])
    done = b.load(tasks.done)
    b.store(b.add(done, I64(1)), tasks.done)
    in_order = b.select(b.icmp_signed("<", done, tasks.count), done, I64(-1))
    task = cgutils.alloca_once_value(b, in_order)
    with b.if_then(tasks.shared):
        b.store(_call(context, b, board.claim, tasks.team), task)
    valid = b.icmp_signed(">=", b.load(task), I64(0))
    with b.if_then(b.and_(b.not_(valid), b.icmp_signed("!=", tasks.team, I64(ALONE)))):
        set_float_mode(b, tasks.float_mode)
    result.set_valid(valid)
    result.yield_(b.load(task))
