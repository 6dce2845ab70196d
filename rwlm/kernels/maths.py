"""Functions of vectors. Those of the C library take one number at a time."""

import math
import operator
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from rwlm.kernels.lanes import (
    FLOATS,
    I32,
    INTEGERS,
    LANE_NUMBERS,
    Lanes,
    lanes_type,
    lanewise,
    splat,
)
from rwlm.kernels.target import LANES

_ROUNDER = 1.5 * 2**23  # adding it leaves the nearest integer in the low bits
_EXPONENT_ROUNDER = _ROUNDER + 127  # the same, with the bias of float32's exponent
_LN2_HIGH = 355 / 512  # few enough bits that its product with any exponent is exact
# (exp(r) - 1 - r) / r^2 for |r| <= ln(2) / 2, highest power first, fitted for least relative error
_EXP_COEFFICIENTS = 0.008312525, 0.041890115, 0.166671145, 0.499992318

_EXP2_COEFFICIENTS = 0.05500893, 0.24221098, 0.69328293  # likewise (2^r - 1) / r for |r| <= 1/2


@lanewise
def filled(x: Lanes) -> Lanes:
    """A number in every lane."""
    return x


@lanewise
def maximum(x: Lanes, y: Lanes) -> Lanes:
    """NaN wherever x is."""
    return y.if_above(x, y, x)


@lanewise
def minimum(x: Lanes, y: Lanes) -> Lanes:
    """NaN wherever x is."""
    return x.if_above(y, y, x)


@lanewise
def above(x: Lanes, y: Lanes) -> Lanes:
    """1 where x > y, else 0."""
    return x.if_above(y, 1.0, 0.0)


@lanewise
def absolute(x: Lanes) -> Lanes:
    return x.apply("fabs")


@lanewise
def sqrt(x: Lanes) -> Lanes:
    return x.apply("sqrt")


@lanewise
def rounded(x: Lanes) -> Lanes:
    """The nearest integer, for |x| below 2^22."""
    return (x + _ROUNDER) - _ROUNDER


def _power_of_two(shifted: Lanes) -> Lanes:
    """2^n, from n + _EXPONENT_ROUNDER."""
    builder, integers = shifted.builder, ir.VectorType(I32, shifted.count)
    bits = builder.shl(builder.bitcast(shifted.value, integers), integers([23] * shifted.count))
    return shifted.like(builder.bitcast(bits, shifted.value.type))


def _polynomial(x: Lanes, coefficients: tuple[float, ...]) -> Lanes:
    """Highest power first, and then a constant term of 1."""
    total = x.like(coefficients[0])
    for coefficient in *coefficients[1:], 1.0:
        total = total * x + coefficient
    return total


def _exp_parts(x: Lanes) -> tuple[Lanes, Lanes]:
    """2^n and exp(r) - 1, where x = n ln 2 + r, for x from -87 to 88."""
    shifted = x * (1 / math.log(2)) + _EXPONENT_ROUNDER
    n = shifted - _EXPONENT_ROUNDER
    r = (x - n * _LN2_HIGH) - n * (math.log(2) - _LN2_HIGH)
    return _power_of_two(shifted), _polynomial(r, _EXP_COEFFICIENTS) * r


@lanewise
def exp_of_negative(x: Lanes) -> Lanes:
    """exp(x) for x <= 88. It stops falling at -87, above the slow denormal numbers."""
    power, rest = _exp_parts(maximum(x, x.like(-87.0)))
    return power * rest + power


@lanewise
def rough_exp(x: Lanes) -> Lanes:
    """`exp_of_negative` at half the cost, to 1 part in 10^4."""
    x = maximum(x, x.like(-87.0)) * (1 / math.log(2))
    shifted = x + _EXPONENT_ROUNDER
    fraction = x - (shifted - _EXPONENT_ROUNDER)
    return _polynomial(fraction, _EXP2_COEFFICIENTS) * _power_of_two(shifted)


@lanewise
def exp(x: Lanes) -> Lanes:
    """Constant outside -87 to 88, so that it is never 0, denormal or infinite."""
    return exp_of_negative(minimum(x, x.like(88.0)))


@lanewise
def sigmoid(x: Lanes) -> Lanes:
    return x.like(1.0) / (exp(x * -1.0) + 1.0)


@lanewise
def tanh(x: Lanes) -> Lanes:
    """e / (e + 2), where e = exp(2|x|) - 1 is formed without cancellation near 0."""
    power, rest = _exp_parts(minimum(absolute(x), x.like(10.0)) * 2.0)
    e = power * rest + (power - 1.0)
    return (e / (e + 2.0)).apply("copysign", x)


def _folding(combine: Any) -> Any:
    def typed(typing: Any, x: Any) -> Any:
        def emit(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> ir.Value:
            return Lanes(builder, values[0]).fold(combine)

        return types.float32(lanes_type), emit

    return intrinsic(typed)


lane_sum, lane_max = _folding(operator.add), _folding(maximum)


def _noise(scrambled: bool) -> Any:
    def typed(typing: Any, key: Any, column: Any) -> Any:
        def emit(context: Any, b: ir.IRBuilder, signature: Any, values: Any) -> ir.Value:
            def times(x: ir.Value, factor: int) -> ir.Value:
                return b.mul(x, INTEGERS([factor - 2**32 * (factor >> 31)] * LANES))

            def scramble(x: ir.Value) -> ir.Value:
                for shift, factor in (16, 0x7FEB352D), (15, 0x846CA68B):  # Wellons's lowbias32
                    x = times(b.xor(x, b.lshr(x, INTEGERS([shift] * LANES))), factor)
                return x

            key, column = (b.trunc(value, I32) for value in values)
            # 2^32 over the plastic number and its square: steps that cover a plane evenly
            across, down = 0xC13FA9A9, 0x91E10DA5
            first = b.add(b.mul(key, I32(down - 2**32)), b.mul(column, I32(across - 2**32)))
            bits = b.add(splat(b, first), times(LANE_NUMBERS, across))
            if scrambled:
                bits = scramble(b.xor(bits, scramble(splat(b, key))))
            return (Lanes(b, b.sitofp(bits, FLOATS)) * 2.0**-32).value

        return lanes_type(types.int64, types.int64), emit

    return intrinsic(typed)


# Both give numbers from -0.5 to 0.5 that depend only on (key, column + lane). Those of `uniform`
# are independent; those of `dither` move in fixed steps, which is cheaper and more even.
uniform, dither = _noise(scrambled=True), _noise(scrambled=False)
