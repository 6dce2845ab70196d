"""The notice board on which a leading thread posts a job and helper threads claim its tasks.

Each thread has a seat with a range of tasks, so that it meets the same weights, in its own cache,
job after job. When it has finished those it takes from the others' ranges. The leader never waits
for a helper that has not started, so a sleeping or descheduled one costs only its share.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from rwlm.kernels.atomics import exchange, fetch_add, peek, poke, read_byte, relax, write_byte
from rwlm.kernels.jit import kernel, subkernel
from rwlm.kernels.lanes import I8, I64

LINE = 128  # bytes: what different threads write lies this far apart
# Offsets from the board's address. The job's number is odd while the job is open.
JOB, FUNCTION, ARGUMENTS, SIZE, SLEEPERS, DISBANDED = range(0, 48, 8)
INSIDE, TAKEN, SEATS = LINE, 2 * LINE, 3 * LINE
# Offsets from a seat's address
NEXT, END, NUMBER, BOARD, ASLEEP, ALARM = range(0, 48, 8)

JOB_FUNCTION = ir.FunctionType(ir.VoidType(), [I8.as_pointer(), I64])  # (arguments, seat)
_SPINS_BEFORE_SLEEP = 40_000  # under a millisecond: longer than Python takes between kernels


@subkernel
def first_task(number: int, size: int, count: int) -> int:
    """Where the range of seat `number` begins."""
    return (count * number + size - 1) // size


@subkernel
def post(seat: int, count: int, function: int, arguments: int) -> bool:
    """Open a job of `count` tasks, unless there are no helpers or another thread leads them."""
    board = peek(seat + BOARD)
    size = peek(board + SIZE)
    if size == 1 or exchange(board + TAKEN, 1):
        return False
    for number in range(size):
        poke(seat + number * LINE + NEXT, first_task(number, size, count))
        poke(seat + number * LINE + END, first_task(number + 1, size, count))
    poke(board + FUNCTION, function)
    poke(board + ARGUMENTS, arguments)
    fetch_add(board + JOB, 1)
    if peek(board + SLEEPERS) and exchange(board + SLEEPERS, 0):
        for number in range(1, size):
            if exchange(seat + number * LINE + ASLEEP, 0):
                write_byte(peek(seat + number * LINE + ALARM))
    return True


@subkernel
def claim(seat: int) -> int:
    """The next task, or -1. The leader gets -1 only once every task is finished."""
    board, number = peek(seat + BOARD), peek(seat + NUMBER)
    size = peek(board + SIZE)
    for turn in range(number, number + size):
        owner = board + SEATS + (turn - size if turn >= size else turn) * LINE
        if peek(owner + NEXT) < peek(owner + END):
            task = fetch_add(owner + NEXT, 1)
            if task < peek(owner + END):
                return task
    if number == 0:
        fetch_add(board + JOB, 1)
        spins = 0
        while peek(board + INSIDE):
            relax(spins)
            spins += 1
        poke(board + TAKEN, 0)
    return -1


@intrinsic
def _run_job(typing: Any, function: Any, arguments: Any, seat: Any) -> Any:
    def emit(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> None:
        function = builder.inttoptr(values[0], JOB_FUNCTION.as_pointer())
        builder.call(function, [builder.inttoptr(values[1], I8.as_pointer()), values[2]])

    return types.void(types.int64, types.int64, types.int64), emit


@kernel
def serve(seat: int, pipe: int) -> None:
    """A helper's whole life: join each job, and sleep on the pipe if none comes for a while."""
    board = peek(seat + BOARD)
    joined = spins = 0
    while not peek(board + DISBANDED):
        job = peek(board + JOB)
        if job & 1 and job != joined:
            fetch_add(board + INSIDE, 1)
            if peek(board + JOB) == job:  # else it closed meanwhile, and its arguments are gone
                _run_job(peek(board + FUNCTION), peek(board + ARGUMENTS), seat)
            fetch_add(board + INSIDE, -1)
            joined, spins = job, 0
        elif spins < _SPINS_BEFORE_SLEEP:
            relax(spins)
            spins += 1
        else:
            poke(seat + ASLEEP, 1)
            exchange(board + SLEEPERS, 1)
            read_byte(pipe)
            spins = 0
