"""One contract, which every cell keeps."""

from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from rwlm import nn
from tests import cell_references
from tests.test_gradients import assert_differences

NAMES = list(cell_references.cases(1))
every_cell = pytest.mark.parametrize("name", NAMES)
every_width = pytest.mark.parametrize("width", [1, 16, 37])


def parts_of(state):
    return list(state) if isinstance(state, tuple) else [state]


def state_of(parts):
    return parts[0] if len(parts) == 1 else tuple(parts)


def problem(name, width=19, lengths=(3, 0, 6, 1, 6), steps=7, precision="float32"):
    equations, reference, own_attention = cell_references.cases(width)[name]
    rng, rows = np.random.default_rng(0), len(lengths)
    size = width if "without input weights" in name else width // 2 + 4
    cell = nn.RNNCell(equations, size, own_attention=own_attention, precision=precision)
    cell.set_weights({k: rng.normal(0, size**-0.5, w.shape) for k, w in cell.weights.items()})
    p = SimpleNamespace(cell=cell, reference=reference, lengths=np.array(lengths), rng=rng)
    p.x = rng.normal(size=(rows, steps, size))
    p.scores = rng.random((rows, steps, 1)) if cell.takes_scores else None
    p.states = [rng.normal(0, 0.5, (rows, units)) for units in parts_of(cell.state_size)]
    p.dy = rng.normal(size=(rows, steps, cell.output_size))
    p.dstates = [rng.normal(size=state.shape) for state in p.states]
    return p


def forward(p, **changes):
    given = {"inputs": p.x, "initial_state": state_of(p.states), "att_scores": p.scores}
    return nn.dynamic_rnn(p.cell, sequence_length=p.lengths, **given | changes)


def flat_gradients(p, result):
    gradients = result.backward(p.dy, state_of(p.dstates))
    flat = gradients.weights | dict(enumerate(parts_of(gradients.initial_state)))
    flat["x"] = gradients.inputs
    return flat if p.scores is None else flat | {"a": gradients.att_scores}


def test_the_contract_covers_every_kind():
    built_in = {cell for cell in nn.Cell.kinds.values() if cell.__module__.startswith("rwlm.nn")}
    assert {type(cell) for cell, _, _ in cell_references.cases(1).values()} == built_in


@every_cell
@every_width
def test_outputs_and_gradients_against_float64(name, width):
    p = problem(name, width)

    def expected(values):
        states = [values[index] for index in range(len(p.states))]
        return cell_references.run(p.reference, values, values["x"], p.lengths, states, values["a"])

    def loss_of(values):
        outputs, finals = expected(values)
        return np.vdot(outputs, p.dy) + sum(map(np.vdot, finals, p.dstates))

    values = {k: w.astype(float) for k, w in p.cell.weights.items()}
    values |= dict(enumerate(p.states)) | {"x": p.x, "a": p.scores}
    outputs, state = result = forward(p)
    for ours, theirs in zip(
        [outputs, *parts_of(state)], [expected(values)[0], *expected(values)[1]], strict=True
    ):
        assert_allclose(ours, theirs, rtol=1e-5, atol=1e-5)
    flat_gradients(p, result)  # must leave no trace in the next
    gradients = flat_gradients(p, result)
    size = max(1, *(np.abs(gradient).max() for gradient in gradients.values()))
    assert_differences(loss_of, values, gradients, step=1e-6, tolerance=2e-6 * float(size))


@every_cell
def test_a_shrinking_batch_of_steps_equals_the_whole_sequence(name):
    p = problem(name, lengths=(6, 6, 4, 1, 1))
    outputs, state = result = forward(p)
    whole = result.backward(p.dy, state_of(p.dstates))

    link = nn.Stateful(p.cell, record=True)
    link.reset_state(state_of(p.states))
    alive = [(p.lengths > t).sum() for t in range(6)]
    for t, rows in enumerate(alive):
        output = link(p.x[:rows, t], None if p.scores is None else p.scores[:rows, t])
        assert_array_equal(output, outputs[:rows, t])
    for ours, theirs in zip(parts_of(link.state), parts_of(state), strict=True):
        assert_array_equal(ours, theirs)

    stepwise = link.backward([p.dy[:n, t] for t, n in enumerate(alive)], state_of(p.dstates))
    pairs = [(stepwise.weights[k], whole.weights[k]) for k in p.cell.weights]
    pairs += zip(parts_of(stepwise.initial_state), parts_of(whole.initial_state), strict=True)
    for t, rows in enumerate(alive):
        pairs.append((stepwise.inputs[t], whole.inputs[:rows, t]))
        if p.scores is not None:
            pairs.append((stepwise.att_scores[t], whole.att_scores[:rows, t]))
    for ours, theirs in pairs:
        assert_allclose(ours, theirs, atol=1e-5 * max(1, np.abs(theirs).max()))


@every_cell
@pytest.mark.parametrize("precision", ["float32", "fast"])
def test_no_sight_of_later_inputs_other_rows_or_padding(name, precision):
    p = problem(name, precision=precision)
    outputs, gradients = forward(p).outputs, flat_gradients(p, forward(p))
    changed = p.x.copy()
    changed[2, 4:] += 1
    later = forward(p, inputs=changed).outputs
    assert not np.array_equal(later[2, 4], outputs[2, 4])
    later[2, 4:] = outputs[2, 4:]
    assert_array_equal(later, outputs)

    padding = np.arange(7) >= p.lengths[:, None]
    for array in p.x, p.dy, *([] if p.scores is None else [p.scores]):
        array[padding] = np.nan
    assert_array_equal(forward(p).outputs, outputs)
    for key, gradient in flat_gradients(p, forward(p)).items():
        assert_array_equal(gradient, gradients[key])


@every_cell
def test_time_major_is_the_same_but_scores_stay_by_row(name):
    p = problem(name)
    result, turned = forward(p), forward(p, inputs=p.x.swapaxes(0, 1), time_major=True)
    assert_array_equal(turned.outputs.swapaxes(0, 1), result.outputs)
    expected, gradients = result.backward(p.dy), turned.backward(p.dy.swapaxes(0, 1))
    assert_array_equal(gradients.inputs.swapaxes(0, 1), expected.inputs)
    assert_array_equal(gradients.att_scores, expected.att_scores)


@every_cell
def test_a_large_batch_in_integers_is_close(name):
    lengths = np.random.default_rng(0).integers(5, 13, 230)  # several blocks of rows and tokens
    exact, fast = (problem(name, 40, lengths, 12, kind) for kind in ("float32", "fast"))
    weights = {k: w.astype(float) for k, w in exact.cell.weights.items()}
    rows = slice(None, None, 23)
    scores = None if exact.scores is None else exact.scores[rows]
    given = exact.x[rows], lengths[rows], [state[rows] for state in exact.states], scores
    expected, _ = cell_references.run(exact.reference, weights, *given)
    assert np.abs(forward(exact).outputs[rows] - expected).max() < 1e-5 * np.abs(expected).max()
    assert np.abs(forward(fast).outputs[rows] - expected).max() < 3e-3 * np.abs(expected).max()
    has_corners = "relu" in name or "every setting" in name  # where a gradient jumps
    gradients = flat_gradients(exact, forward(exact))
    for key, gradient in flat_gradients(fast, forward(fast)).items():
        error, size = np.linalg.norm(gradient - gradients[key]), np.linalg.norm(gradients[key])
        assert error <= (0.1 if has_corners else 0.03 if key in weights else 2e-3) * size, key


@pytest.mark.parametrize(
    ("name", "at_zero", "at_one"),
    [("augru", "frozen", "gru"), ("augru-code", "gru", "written"), ("agru", "frozen", "written")],
)
def test_the_end_points_of_attention(name, at_zero, at_one):
    p = problem(name)
    plain = nn.RNNCell(nn.GRUBefore(19), p.cell.input_size)
    plain.set_weights(p.cell.weights)
    x, [h] = p.x[:, 0], p.states
    expected = {"frozen": h, "gru": plain(x, h).state}
    plain.set_weights({"gates.bias": plain.weights["gates.bias"] - np.repeat([0, 100], 19)})
    expected["written"] = plain(x, h).state  # the update gate keeps nothing
    for score, outcome in (0, at_zero), (1, at_one):
        assert_allclose(p.cell(x, h, np.full((5, 1), score)).state, expected[outcome], atol=1e-6)
