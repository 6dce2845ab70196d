"""The processes that share a run: one alone, or those that `mpirun` started."""

import os
import socket
import sys
from collections.abc import Callable, Iterable
from functools import cache
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from rwlm.errors import RwlmError, import_extra
from rwlm.kernels.threads import usable_cores

Result = TypeVar("Result")
_SIZES = ["PMI_SIZE", "OMPI_COMM_WORLD_SIZE"]
_PIECE = 2**28  # elements in one message, since MPI before version 4 counts in 32 bits


class Ranks:
    """One process alone. With several, all must make the same calls in the same order.

    neighbours  how many ranks are on this machine
    cores       this rank's share of the cores that it may use
    """

    number, count, neighbours = 0, 1, 1

    @property
    def cores(self) -> int:
        return usable_cores()

    def share(self, items: int) -> slice:
        return slice(items * self.number // self.count, items * (self.number + 1) // self.count)

    def on_first(self, work: Callable[[], Result]) -> Result:
        """Only the first rank does the work. All get its result, or end with its error."""
        return work()

    def gather(self, value: Result) -> list[Result]:
        """Every rank's value, in order."""
        return [value]

    def largest(self, *numbers: float) -> Iterable[float]:
        """Of each number, over all ranks."""
        return numbers

    def add_up(self, array: NDArray[Any]) -> None:
        """Replace a contiguous array by its sum over all ranks."""

    def copy_from_first(self, array: NDArray[Any]) -> None:
        """Replace a contiguous array by the first rank's."""

    def abandon(self) -> None:
        """After an error in this rank alone: end the others at exit, lest they wait for ever."""


class MpiRanks(Ranks):
    def __init__(self) -> None:
        self._mpi = import_extra("mpi4py.MPI", "mpi", "training on several ranks")
        from mpi4py.util.pkl5 import Intracomm  # sends objects of any size

        self._world = self._mpi.COMM_WORLD
        self._objects = Intracomm(self._world)
        self.number, self.count = self._world.rank, self._world.size
        cores = os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else {0}
        places = self.gather((socket.gethostname(), cores))
        beside = [theirs for host, theirs in places if host == socket.gethostname()]
        self.neighbours, self._rivals = len(beside), sum(bool(cores & c) for c in beside)
        self._failed_together = False

    @property
    def cores(self) -> int:
        return max(1, usable_cores() // self._rivals)

    def on_first(self, work: Callable[[], Result]) -> Result:
        if self.number:
            status, result = self._objects.bcast(None)
            if status:
                self._failed_together = True
                sys.exit(status)  # the first rank gives the message
            return result
        try:
            result = work()
        except RwlmError as error:
            self._failed_together = True
            self._objects.bcast((error.exit_status, None))
            raise
        self._objects.bcast((0, result))
        return result

    def gather(self, value: Result) -> list[Result]:
        return self._world.allgather(value)

    def largest(self, *numbers: float) -> Iterable[float]:
        array = np.array(numbers, np.float64)
        self._world.Allreduce(self._mpi.IN_PLACE, array, self._mpi.MAX)
        return array.tolist()

    def add_up(self, array: NDArray[Any]) -> None:
        for piece in _pieces(array):
            self._world.Allreduce(self._mpi.IN_PLACE, piece)

    def copy_from_first(self, array: NDArray[Any]) -> None:
        for piece in _pieces(array):
            self._world.Bcast(piece)

    def abandon(self) -> None:
        from mpi4py.run import set_abort_status

        if not self._failed_together:
            set_abort_status(1)


def _pieces(array: NDArray[Any]) -> Iterable[NDArray[Any]]:
    return (array.reshape(-1)[at : at + _PIECE] for at in range(0, array.size, _PIECE))


def work_alone() -> None:
    """Have `world` ignore the launcher, if it has not been called yet."""
    for name in *_SIZES, "PMIX_RANK":
        os.environ.pop(name, None)


@cache
def world() -> Ranks:
    """Launchers announce themselves in the environment: MPICH's, Open MPI's, and Slurm's PMIx."""
    sizes = _SIZES + ["SLURM_STEP_NUM_TASKS"] * ("PMIX_RANK" in os.environ)
    launched = max(int(os.environ.get(name, 1)) for name in sizes)
    if launched == 1:
        return Ranks()
    ranks = MpiRanks()
    if ranks.count != launched:
        raise RwlmError(
            f"{launched} ranks were started, but MPI connects {ranks.count}",
            hint="Start them with the launcher of the MPI library that mpi4py uses.",
        )
    return ranks
