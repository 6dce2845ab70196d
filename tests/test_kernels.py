"""The product, the vector maths and the threads. test_targets.py reruns this for other CPUs."""

import os
import time

import numpy as np
import pytest

import rwlm
from rwlm.kernels import maths, packing, pool, target
from rwlm.kernels.jit import kernel
from rwlm.kernels.memory import load, store
from rwlm.kernels.packing import NO_DITHER, NOTHING, Kind
from rwlm.kernels.product import multiply
from rwlm.kernels.target import LANES
from rwlm.kernels.team import leader, seat_number, share
from rwlm.nn import products
from rwlm.nn.parameters import Parameters, constant

TOLERANCE = {Kind.FLOAT32: 1e-6, Kind.INT16: 1e-4, Kind.INT8: 5e-3}
KINDS = list(Kind)[: 1 + target.HAS_INT16_PRODUCTS + target.HAS_INT8_PRODUCTS]


def columns(x, dtype, key=NO_DITHER):
    packed = packing.empty_panels(dtype, x.shape[1], len(x))
    packing.pack_columns(leader(), x, NOTHING, x.shape[1], packed, NOTHING, key)
    return packed


def test_the_target_is_the_one_asked_for():
    assert int(os.environ.get("EXPECTED_LANES", LANES)) == LANES


@pytest.mark.parametrize("kind", KINDS)
def test_products_of_every_shape(kind):
    rng = np.random.default_rng(0)
    shapes = [(m, 37, n) for m in range(1, 10) for n in (1, 16, 17, 33, 50)]
    for m, k, n in [*shapes, (5, 1, 3), (300, 700, 130), (70, 64, 1000)]:
        a, w = rng.standard_normal((m, k), np.float32), rng.standard_normal((n, k), np.float32)
        a *= np.float32(10) ** rng.integers(-3, 4, (m, 1))  # every row has a scale of its own
        exact = a.astype(np.float64) @ w.T
        bound = 4 * TOLERANCE[kind] * np.outer(np.linalg.norm(a, axis=1), np.linalg.norm(w, axis=1))
        assert (abs(products.dot_products(a, w, kind) - exact) <= bound).all()

        guarded, bias = np.ones(m * n + 32, np.float32), rng.standard_normal(n, np.float32)
        out = guarded[:-32].reshape(m, n)
        left, right = columns(a.T.copy(), kind.left), columns(w.T.copy(), kind.right)
        multiply(leader(), left, right, bias, out, True)
        assert (abs(out - 1 - bias - exact) <= bound + 1e-6).all()
        assert (guarded[-32:] == 1).all()


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize("kind", KINDS)
def test_gradients_of_narrow_weights_over_many_tokens(kind, threads):
    rng, parameters = np.random.default_rng(0), Parameters()
    dz, *xs = (rng.standard_normal((7001, width), np.float32) for width in (35, 5, 21))
    inputs = [(parameters.add(f"w{x.shape}", (35, x.shape[1]), constant(0)), x) for x in xs]
    bias = parameters.add("b", (35,), constant(0))
    parameters.allocate()
    rwlm.set_threads(threads)
    try:
        for _ in range(2):
            products.add_affine_gradients(dz, inputs, bias, kind)
    finally:
        rwlm.set_threads(None)
    np.testing.assert_allclose(bias.touch() / 2, dz.sum(axis=0, dtype=np.float64), atol=1e-2)
    for weight, x in inputs:
        exact = dz.T.astype(np.float64) @ x
        np.testing.assert_allclose(weight.touch() / 2, exact, atol=TOLERANCE[kind] * 1500)


@pytest.mark.parametrize("kind", KINDS)
def test_parallel_rows_do_not_overflow(kind):
    rows = np.array([[1.0] * 20_000, [-1.0] * 20_000, [1.0] + [0.0] * 19_999], np.float32)
    expected = [[2e4, -2e4, 1], [-2e4, 2e4, -1], [1, -1, 1]]
    np.testing.assert_allclose(products.dot_products(rows, rows, kind), expected, rtol=5e-3)


@pytest.mark.skipif(not target.HAS_INT8_PRODUCTS, reason="this CPU has no int8 products")
def test_dither_keeps_a_long_tail_that_rounding_would_lose():
    tail = np.full((3000, 20), 1e-3, np.float32)
    tail[0] = 1
    ones, sums = columns(np.ones((3000, 1), np.float32), Kind.INT8.right), np.empty((20, 1), "f")
    for key, expected in (NO_DITHER, 1), (7, 4):
        multiply(leader(), columns(tail, Kind.INT8.left, key), ones, NOTHING, sums, False)
        np.testing.assert_allclose(sums, expected, rtol=0.05)


def test_dropout_masks_are_fair_and_independent():
    ones, rows = np.ones((2000, 100), np.float32), products.in_turn(2000)
    dropped = products.drop_out(ones, rows, 12345, 0.3)
    np.testing.assert_allclose(np.unique(dropped), [0, 1 / 0.7], rtol=1e-6)
    assert dropped.mean() == pytest.approx(1, abs=0.01)
    assert abs(np.corrcoef(dropped.T) - np.eye(100)).max() < 0.11
    assert abs(np.corrcoef(dropped[1:].ravel(), dropped[:-1].ravel())[0, 1]) < 0.01
    locked = products.drop_out(ones, rows % 2, 12345, 0.3)
    assert (locked[2:] == locked[:-2]).all()


def evaluate_maths(x, out):
    for i in range(0, len(x), LANES):
        store(out, (0, i), maths.exp(load(x, i)))
        store(out, (1, i), maths.sigmoid(load(x, i)))
        store(out, (2, i), maths.tanh(load(x, i)))
        store(out, (3, i), maths.rough_exp(maths.minimum(load(x, i), 0)))


def note_seats(team, seats, visits):
    for task in share(team, len(seats), 10**6):
        seats[task] = seat_number(team)
        for _ in range(200_000):
            visits[task, 1] = visits[task, 1] * 0.5 + 1
        visits[task, 0] += 1


def uncached(function):
    """The cache would not notice an edit to this file."""
    compiled = kernel(function)
    compiled._cache.load_overload = compiled._cache.save_overload = lambda *_: None
    return compiled


def test_maths_over_the_whole_range():
    every_size = np.arange(0, 0x7F800001, 4099, dtype=np.int32).view(np.float32)
    x = np.concatenate([every_size, -every_size, np.float32([np.inf, -np.inf, np.nan])])
    out = np.empty((4, len(x)), np.float32)
    uncached(evaluate_maths)(x, out)
    with np.errstate(over="ignore"):
        wide = x.astype(np.float64)
        np.testing.assert_allclose(out[0], np.exp(wide.clip(-87, 88)), rtol=3e-7)
        np.testing.assert_allclose(out[1], 1 / (1 + np.exp(-wide)), rtol=4e-7, atol=1e-38)
        np.testing.assert_allclose(out[2], np.tanh(wide), rtol=1e-6, atol=1e-38)
        np.testing.assert_allclose(out[3], np.exp(wide.clip(-87, 0)), rtol=1.2e-4)


def test_each_task_runs_once_and_sleeping_helpers_wake():
    compiled, seen = uncached(note_seats), set()
    rwlm.set_threads(3)
    try:
        for count in 0, 1, 2, 7, *[64] * 20:
            time.sleep(0.005)
            seats, visits = np.zeros(count, np.int64), np.zeros((count, 2))
            compiled(leader(), seats, visits)
            assert (visits[:, 0] == 1).all()
            seen |= set(seats.tolist())
    finally:
        rwlm.set_threads(None)
    assert seen == {0, 1, 2}
    assert np.float32(1e-38) / 4 > 0  # the caller's own arithmetic keeps its denormals


def test_pooled_memory_is_reused_only_when_no_view_lives():
    view = pool.empty((7, 1234))[2:]
    address = view.ctypes.data - 2 * 1234 * 4
    assert pool.empty((7, 1234)).ctypes.data != address
    del view
    assert address in [array.ctypes.data for array in [pool.empty((7, 1234)) for _ in range(50)]]
