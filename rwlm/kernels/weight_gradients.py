"""The gradients of narrow weights, which have too few columns for threads to share."""

from rwlm.arrays import Floats
from rwlm.kernels.jit import kernel
from rwlm.kernels.packing import NO_DITHER, Packed, pack_columns, panels_from
from rwlm.kernels.product import multiply
from rwlm.kernels.team import ALONE, share


@kernel
def sum_by_tokens(
    team: int,
    dz: Floats,
    xs: tuple[Floats, ...],
    runs: int,
    key: int,
    scratch: tuple[Packed, Packed],
    parts: tuple[Floats, ...],
    sums: Floats,
) -> None:
    """Task i takes its share of the tokens, in `runs` runs, and sets parts[k][i] to dz' xs[k].

    key      the dither key for dz
    scratch  for every task, panels for a run of dz and for one of the widest x
    sums     (tasks, H): the sum of each task's rows of dz is added to its row
    """
    tasks, (lefts, rights), none = len(sums), scratch, sums[0, :0]
    for task in share(team, tasks, len(dz) * dz.shape[1]):
        for run in range(task * runs, (task + 1) * runs):
            start, stop = run * len(dz) // (tasks * runs), (run + 1) * len(dz) // (tasks * runs)
            left = panels_from(lefts, task * len(lefts.values) // tasks, stop - start)
            right = panels_from(rights, task * len(rights.values) // tasks, stop - start)
            pack_columns(ALONE, dz[start:stop], none, dz.shape[1], left, sums[task], key)
            for k in range(len(xs)):
                pack_columns(ALONE, xs[k][start:stop], none, xs[k].shape[1], right, none, NO_DITHER)
                multiply(ALONE, left, right, none, parts[k][task], run > task * runs)
