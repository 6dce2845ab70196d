"""The products and row operations that layers are made of, with their memory and packing."""

import numpy as np

from rwlm.arrays import Floats, Ids, even_runs
from rwlm.kernels import packing, pool, rows
from rwlm.kernels.packing import NO_DITHER, NOTHING, Kind, Packed
from rwlm.kernels.product import multiply
from rwlm.kernels.target import LANES
from rwlm.kernels.team import leader
from rwlm.kernels.threads import thread_count
from rwlm.kernels.weight_gradients import sum_by_tokens
from rwlm.nn.parameters import Parameter

_GRADIENT_TOKENS = 1024  # in one product: its panels stay in cache, and its int8 scales fit closely
# Up to this many numbers, threads share the tokens of a gradient and not its columns.
_NARROW_WEIGHTS = 2**17


def as_left(x: Floats, kind: Kind) -> Packed:
    packed = packing.empty_rows(kind.left, *x.shape)
    packing.pack_rows(leader(), x, packed)
    return packed


def _dither_key(dtype: np.dtype) -> int:
    return 1 if dtype == Kind.INT8.left else NO_DITHER  # gradients have long tails


def _columns(x: Floats, dtype: np.dtype, sums: Floats = NOTHING) -> Packed:
    packed = packing.empty_panels(dtype, x.shape[1], len(x))
    packing.pack_columns(leader(), x, NOTHING, x.shape[1], packed, sums, _dither_key(dtype))
    return packed


def for_forward(weight: Parameter, kind: Kind) -> Packed:
    """The right operand of x @ weight.T, packed once for each value of the weight."""
    if ("forward", kind) not in weight.derived:
        packed = packing.empty_panels(kind.right, *weight.shape)
        packing.pack_panels(leader(), weight.operand, packed)
        weight.derived["forward", kind] = packed
    return weight.derived["forward", kind]


def for_backward(weight: Parameter, kind: Kind) -> Packed:
    """The right operand of dz @ weight."""
    if ("backward", kind) not in weight.derived:
        weight.derived["backward", kind] = _columns(weight.operand, kind.right)
    return weight.derived["backward", kind]


def value_of(bias: Parameter | None) -> Floats:
    return NOTHING if bias is None else bias.value


def affine(x: Packed, weight: Parameter, bias: Parameter | None, kind: Kind) -> Floats:
    """x @ weight.T + bias, from (N, D) to (N, H)."""
    out = pool.empty((len(x.values), weight.shape[0]))
    multiply(leader(), x, for_forward(weight, kind), value_of(bias), out, False)
    return out


def dot_products(x: Floats, y: Floats, kind: Kind) -> Floats:
    """x @ y.T"""
    right, out = packing.empty_panels(kind.right, *y.shape), pool.empty((len(x), len(y)))
    packing.pack_panels(leader(), y, right)
    multiply(leader(), as_left(x, kind), right, NOTHING, out, False)
    return out


def add_affine_gradients(
    dz: Floats, inputs: list[tuple[Parameter, Floats]], bias: Parameter | None, kind: Kind
) -> None:
    """For z = bias + the sum of x @ weight.T over the (weight, x) in `inputs`."""
    count = max(1, round(len(dz) / _GRADIENT_TOKENS))
    if count >= thread_count() > 1 and 0 < sum(w.value.size for w, _ in inputs) <= _NARROW_WEIGHTS:
        _add_narrow_gradients(dz, inputs, bias, kind, -(-count // thread_count()))
        return
    for tokens in even_runs(len(dz), count):
        left = _columns(dz[tokens], kind.left, NOTHING if bias is None else bias.touch())
        for weight, x in inputs:
            right = _columns(x[tokens], kind.right)
            multiply(leader(), left, right, NOTHING, weight.grad, weight.claim())


def _add_narrow_gradients(
    dz: Floats,
    inputs: list[tuple[Parameter, Floats]],
    bias: Parameter | None,
    kind: Kind,
    runs: int,
) -> None:
    """Each thread takes this many runs of tokens, and their results are added up."""
    tasks, (weights, xs) = thread_count(), zip(*inputs, strict=True)
    widths, depth = (dz.shape[1], max(x.shape[1] for x in xs)), -(-len(dz) // (tasks * runs))
    left, right = (
        packing.empty_panels(dtype, tasks * -(-width // LANES) * LANES, depth)
        for dtype, width in zip((kind.left, kind.right), widths, strict=True)
    )
    parts = tuple(pool.empty((tasks, *weight.shape)) for weight in weights)
    sums = np.zeros((tasks, dz.shape[1]), np.float32)
    sum_by_tokens(leader(), dz, xs, runs, _dither_key(kind.left), (left, right), parts, sums)
    for parameter, part in zip((*weights, bias), (*parts, sums), strict=True):
        if parameter is not None:
            parameter.touch()[:] += part.sum(axis=0)


def gather(source: Floats, chosen: Ids) -> Floats:
    """source[chosen], with zeros for negative rows."""
    out = pool.empty((len(chosen), source.shape[1]))
    rows.gather_rows(leader(), source, chosen, out)
    return out


def in_turn(count: int) -> Ids:
    return np.arange(count, dtype=np.int32)


def scatter_add(out: Floats, targets: Ids, source: Floats, factors: Floats = NOTHING) -> None:
    """out[targets[n]] += factors[n] * source[n], repeated targets included."""
    rows.add_rows(leader(), source, in_turn(len(targets)), factors, out, targets)


def add_to_rows(table: Parameter, words: Ids, source: Floats, factors: Floats = NOTHING) -> None:
    """`scatter_add` to a table's gradient."""
    scatter_add(table.grad, table.touch_rows(words), source, factors)


def sum_by_row(source: Floats, targets: Ids, count: int) -> Floats:
    """(count, H): the gradient of `gather`."""
    out = pool.empty((count, source.shape[1]))
    out.fill(0)
    scatter_add(out, targets, source)
    return out


def drop_out(x: Floats, masks: Ids, seed: int, rate: float) -> Floats:
    """seed + masks[n] decides which units row n loses. The same call serves for the gradient."""
    if not rate:
        return x
    out = pool.empty(x.shape)
    rows.drop_out(leader(), x, masks, seed, float(rate), out)
    return out
