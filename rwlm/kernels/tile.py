"""The register tile at the heart of every matrix product, for any vector width and number type.

Operands are made of 32-bit words: one float32, or two int16 or four int8 that are neighbours along
the summed axis. A tile multiplies a few left rows, one word broadcast at a time, by a few right
panels, each LANES columns wide, and keeps all its sums in registers.
"""

from itertools import product
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from rwlm.kernels.lanes import F32, FLOATS, I32, I64, INTEGERS, call, splat
from rwlm.kernels.memory import emit_prefetch, locate
from rwlm.kernels.target import HAS_INT8_PRODUCTS, LANES, REGISTERS

# Rows divide LANES, so that a tile never straddles two panels of a left operand.
TILE_ROWS = 8 if LANES == 16 else 4
TILE_PANELS = 3 if LANES == 16 or REGISTERS == 16 else 6


def _panels_at_once(dtype: types.Type) -> int:
    """With 16 registers and no fused multiply-add, the products need registers of their own."""
    fused = LANES >= 8 and (dtype == types.float32 or HAS_INT8_PRODUCTS)
    return TILE_PANELS if fused or REGISTERS == 32 else 2


@intrinsic
def panels_per_tile(typing: Any, right: Any) -> Any:
    return types.int64(right), lambda *_: I64(_panels_at_once(right.dtype))


def _multiply_add(b: ir.IRBuilder, dtype: types.Type, x: Any, w: Any, total: Any) -> ir.Value:
    if dtype == types.float32:
        return call(b, f"llvm.fmuladd.v{LANES}f32", FLOATS, x, w, total)
    narrow = ir.VectorType(ir.IntType(dtype.bitwidth), LANES * 32 // dtype.bitwidth)
    x, w = b.bitcast(x, narrow), b.bitcast(w, narrow)
    if HAS_INT8_PRODUCTS:
        name = "vpdpwssd" if dtype == types.int16 else "vpdpbusd"
        return call(b, f"llvm.x86.avx512.{name}.{LANES * 32}", INTEGERS, total, x, w)
    name = "llvm.x86.avx512.pmaddw.d.512" if LANES == 16 else "llvm.x86.avx2.pmadd.wd"
    return b.add(total, call(b, name, INTEGERS, x, w))


@intrinsic
def tile(
    typing: Any, left: Any, row: Any, right: Any, panel: Any, shape: Any, ahead: Any, sums: Any
) -> Any:
    """sums[:rows, : panels * LANES] = left[row:][:rows] times right[panel:][:panels], unscaled.

    shape  (rows, panels, words): at most TILE_ROWS, at most `panels_per_tile`, at least 1
    ahead  a panel of `right`, or one beyond it, to fetch into the cache meanwhile
    """
    word = F32 if right.dtype == types.float32 else I32
    vector = ir.VectorType(word, LANES)

    def emit(context: Any, b: ir.IRBuilder, signature: Any, values: Any) -> None:
        def pointer(argument: int, kind: ir.Type, *indices: ir.Value) -> ir.Value:
            array = signature.args[argument]
            indices += (I64(0),) * (array.ndim - len(indices))
            return b.bitcast(
                locate(context, b, array, values[argument], indices)[0], kind.as_pointer()
            )

        def left_row(offset: int) -> ir.Value:
            if left.ndim == 2:
                return pointer(0, word, b.add(values[1], I64(offset)))
            first = pointer(0, word, b.udiv(values[1], I64(LANES)))
            return b.gep(b.gep(first, [b.urem(values[1], I64(LANES))]), [I64(offset)])

        def emit_tile(rows: int, panels: int) -> None:
            lefts = [left_row(r) for r in range(rows)]
            rights = [pointer(2, vector, b.add(values[3], I64(p))) for p in range(panels)]
            upcoming = pointer(2, vector, values[5])
            entry, loop, end = b.block, b.append_basic_block(), b.append_basic_block()
            b.branch(loop)
            b.position_at_end(loop)
            k = b.phi(I64)
            before = {cell: b.phi(vector) for cell in product(range(rows), range(panels))}
            w = [b.load(b.gep(start, [k]), align=4 * LANES) for start in rights]
            emit_prefetch(b, b.gep(upcoming, [k]))
            step = k if left.ndim == 2 else b.mul(k, I64(LANES))
            after = {}
            for r in range(rows):
                x = splat(b, b.load(b.gep(lefts[r], [step])))
                for p in range(panels):
                    after[r, p] = _multiply_add(b, right.dtype, x, w[p], before[r, p])
            following = b.add(k, I64(1))
            for phi, first, later in [(k, I64(0), following)] + [
                (before[cell], vector(None), after[cell]) for cell in before
            ]:
                phi.add_incoming(first, entry)
                phi.add_incoming(later, loop)
            repeat = b.cbranch(b.icmp_signed("!=", following, words), loop, end)
            _forbid_unrolling(repeat)
            b.position_at_end(end)
            for (r, p), total in after.items():
                total = total if word == F32 else b.sitofp(total, FLOATS)
                b.store(total, pointer(6, FLOATS, I64(r), I64(p * LANES)))

        rows, panels, words = cgutils.unpack_tuple(b, values[4])
        done = b.append_basic_block()
        switch = b.switch(b.add(b.mul(panels, I64(TILE_ROWS)), rows), done)
        for r, p in product(range(1, TILE_ROWS + 1), range(1, _panels_at_once(right.dtype) + 1)):
            b.position_at_end(b.append_basic_block())
            switch.add_case(I64(p * TILE_ROWS + r), b.block)
            emit_tile(r, p)
            b.branch(done)
        b.position_at_end(done)

    index = types.int64
    return types.void(left, index, right, index, types.UniTuple(index, 3), index, sums), emit


def _forbid_unrolling(branch: ir.Instruction) -> None:
    """Unrolling a tile gains nothing and multiplies the time to compile it."""
    module = branch.module
    identity = module.add_metadata([f"loop {len(module.metadata)}"])
    identity.operands = identity, module.add_metadata(["llvm.loop.unroll.disable"])
    branch.set_metadata("llvm.loop", identity)


@intrinsic
def transpose_words(typing: Any, square: Any, panels: Any, panel: Any, word: Any) -> Any:
    """Write LANES rows of LANES words each, transposed, from `panels[panel, word]` on."""

    def emit(context: Any, b: ir.IRBuilder, signature: Any, values: Any) -> None:
        source = locate(context, b, square, values[0], [I64(0)] * 2)[0]
        target = locate(context, b, panels, values[1], [values[2], values[3], I64(0)])[0]
        source, target = (b.bitcast(pointer, INTEGERS.as_pointer()) for pointer in (source, target))
        rows = [b.load(b.gep(source, [I64(r)])) for r in range(LANES)]
        half = LANES // 2
        zips = [
            INTEGERS([start + lane // 2 + lane % 2 * LANES for lane in range(LANES)])
            for start in (0, half)
        ]
        for _ in range(LANES.bit_length() - 1):  # this many perfect shuffles make a transpose
            rows = [b.shuffle_vector(rows[r], rows[r + half], z) for r in range(half) for z in zips]
        for r, row in enumerate(rows):
            b.store(row, b.gep(target, [I64(r)]))

    return types.void(square, panels, types.int64, types.int64), emit


@intrinsic
def interleave(typing: Any, rows: Any, panels: Any, panel: Any, word: Any) -> Any:
    """Join the float rows that make up one word of each column into `panels[panel, word]`."""
    dtype = panels.dtype

    def emit(context: Any, b: ir.IRBuilder, signature: Any, values: Any) -> None:
        source = b.bitcast(
            locate(context, b, rows, values[0], [I64(0)] * 2)[0], FLOATS.as_pointer()
        )
        target = locate(context, b, panels, values[1], [values[2], values[3], I64(0)])[0]
        joined = b.bitcast(b.load(source), INTEGERS)
        if dtype != types.float32:
            joined = INTEGERS(None)
            for place in range(32 // dtype.bitwidth):
                part = b.fptosi(b.load(b.gep(source, [I64(place)])), INTEGERS)
                part = b.and_(part, INTEGERS([2**dtype.bitwidth - 1] * LANES))
                joined = b.or_(joined, b.shl(part, INTEGERS([place * dtype.bitwidth] * LANES)))
            if not dtype.signed:
                joined = b.xor(joined, INTEGERS([0x80808080 - 2**32] * LANES))
        b.store(joined, b.bitcast(target, INTEGERS.as_pointer()))

    return types.void(rows, panels, types.int64, types.int64), emit
