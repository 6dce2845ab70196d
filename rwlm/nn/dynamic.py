"""Running a cell over padded sequences, and back."""

from collections.abc import Callable
from functools import lru_cache
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from rwlm.arrays import Floats, Ids, Indices
from rwlm.errors import UsageError
from rwlm.nn import arguments
from rwlm.nn.arguments import State
from rwlm.nn.products import gather, in_turn
from rwlm.nn.steps import Layout, lay_out, strand_count

if TYPE_CHECKING:
    from rwlm.nn.rnn_cell import RNNCell

_MOST_POSITIONS = 2**30  # rows are numbered in 32 bits


class Gradients(NamedTuple):
    """Each is shaped like the argument, or the `weights`, that it is the gradient of."""

    inputs: Floats
    initial_state: State
    att_scores: Floats | None
    weights: dict[str, Floats]


class Result(tuple[Floats, State]):
    """The pair `outputs, state`, which also has their backward pass.

    `backward(d_outputs=None, d_state=None)` gives the Gradients. A missing one counts as zero.
    """

    backward: Callable[..., Gradients]
    outputs = property(lambda self: self[0])
    state = property(lambda self: self[1])


class Padding(NamedTuple):
    """Between a user's arrays, of `shape` and then a width, and the N tokens in step order.

    places  (N,)  where each token is in the flattened `shape`
    tokens  for each place, its token or -1
    """

    shape: tuple[int, ...]
    places: Ids
    tokens: Ids

    @classmethod
    def of(cls, shape: tuple[int, ...], places: Indices | Ids) -> "Padding":
        tokens = np.full(np.prod(shape), -1, np.int32)
        tokens[places] = in_turn(len(places))
        return cls(shape, places.astype(np.int32), tokens)

    def remove(self, name: str, value: ArrayLike, width: int) -> Floats:
        array = arguments.floats(name, value, *self.shape, width)
        return gather(array.reshape(-1, width), self.places)

    def restore(self, array: Floats) -> Floats:
        return gather(array, self.tokens).reshape(*self.shape, array.shape[1])


class Schedule(NamedTuple):
    layout: Layout
    inputs: Padding
    scores: Padding


def _schedule(lengths: Indices, steps: int, time_major: bool, scored: bool) -> Schedule:
    layout, rows = lay_out(lengths, strand_count(len(lengths))), len(lengths)
    by_row = (rows, steps), layout.rows * steps + layout.times
    if not time_major:
        return Schedule(layout, *[Padding.of(*by_row)] * 2)
    by_time = Padding.of((steps, rows), layout.times * rows + layout.rows)
    return Schedule(layout, by_time, Padding.of(*by_row) if scored else by_time)


@lru_cache(4)
def _full_schedule(strands: int, rows: int, steps: int, time_major: bool, scored: bool) -> Schedule:
    """`strands` only keeps apart the schedules of different thread counts."""
    return _schedule(np.full(rows, steps), steps, time_major, scored)


@lru_cache(256)
def one_step(rows: int, advancing: int) -> Schedule:
    """The leading rows take a step, and the others keep their state."""
    layout = lay_out((np.arange(rows) < advancing).astype(np.int64))
    return Schedule(layout, *[Padding.of((advancing,), layout.rows)] * 2)


def dynamic_rnn(
    cell: "RNNCell",
    inputs: ArrayLike,
    sequence_length: ArrayLike | None = None,
    initial_state: State = None,
    time_major: bool = False,
    att_scores: ArrayLike | None = None,
) -> Result:
    """Run `cell` over `inputs` (B, T, D), or (T, B, D) if `time_major`: `outputs, state`.

    sequence_length  (B,)       past its length a row's output is zero and its state stays
    initial_state               nested like `cell.state_size`; zeros by default
    att_scores       (B, T, 1)  whatever `time_major` is
    """
    if not hasattr(cell, "state_layout"):
        raise UsageError(
            f"{cell!r} is not an RNNCell, which holds the weights",
            hint="For example: cell = RNNCell(GRU(36), input_size=10)",
        )
    x = arguments.floats("inputs", inputs, *("TB" if time_major else "BT"), cell.input_size)
    rows, steps = x.shape[1::-1] if time_major else x.shape[:2]
    if not rows or rows * (steps + 1) > _MOST_POSITIONS:
        raise UsageError(f"inputs must have a row, and B * T must be below {_MOST_POSITIONS:,}")
    order = steps, bool(time_major), att_scores is not None
    if sequence_length is None:
        schedule = _full_schedule(strand_count(rows), rows, *order)
    else:
        schedule = _schedule(arguments.lengths(sequence_length, rows, steps), *order)
    initial = cell.state_layout.pack("initial_state", initial_state, rows)
    return run_cell(cell, schedule, x, initial, att_scores)


def run_cell(
    cell: "RNNCell",
    schedule: Schedule,
    inputs: Floats,
    initial: list[Floats],
    att_scores: ArrayLike | None,
) -> Result:
    if cell.takes_scores and att_scores is None:
        raise UsageError(
            "this cell needs att_scores",
            hint="For a cell that learns its own, pass own_attention=True to RNNCell.",
        )
    if att_scores is not None and not cell.takes_scores:
        raise UsageError("this cell has no use for att_scores")
    (steps, _, _, finals), padding, score_padding = schedule
    scores = None if att_scores is None else score_padding.remove("att_scores", att_scores, 1)
    x, runs, version = padding.remove("inputs", inputs, cell.input_size), [], cell.version
    for layer, states in zip(cell.layers, initial, strict=True):
        runs.append(layer.run(x, steps, states, cell.precision.layers, scores))
        x = runs[-1].outputs

    def backward(d_outputs: ArrayLike | None = None, d_state: State = None) -> Gradients:
        if cell.version != version:
            raise UsageError(
                "the weights have changed since this forward pass",
                hint="Call backward before set_weights.",
            )
        if d_outputs is None:
            dx = np.zeros_like(x)
        else:
            dx = padding.remove("d_outputs", d_outputs, cell.output_size)
        dstates, dscores = cell.state_layout.pack("d_state", d_state, len(finals)), []
        with cell.collecting_gradients() as dweights:
            for index in reversed(range(len(runs))):
                dfinals, kind = (finals, dstates[index]), cell.precision.weight_gradients
                dx, dstates[index], da = runs[index].backward(dx, dfinals, kind)
                dscores += [] if da is None else [da]
        datt = score_padding.restore(np.add.reduce(dscores)) if dscores else None
        return Gradients(padding.restore(dx), cell.state_layout.unpack(dstates), datt, dweights)

    state = cell.state_layout.unpack([run.states(finals) for run in runs])
    result = Result((padding.restore(x), state))
    result.backward = backward
    return result
