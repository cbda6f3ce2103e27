"""Vector registers for Numba, which otherwise keeps a matrix product's running sums in memory.

These are plain LLVM vector operations, so LLVM picks each processor's own instructions for them.
"""

from typing import Any

import numba
from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model

LANES = 32 if binding.get_host_cpu_features().get("avx512bw") else 16  # two registers of 32-bit numbers

kernel = numba.njit(cache=True, fastmath=True, nogil=True, error_model="numpy")
parallel_kernel = numba.njit(cache=True, fastmath=True, nogil=True, error_model="numpy", parallel=True)


class Vector(types.Type):  # type: ignore[misc]
    def __init__(self, element: Any, lanes: int) -> None:
        self.llvm = ir.VectorType(element, lanes)
        super().__init__(str(self.llvm))


register_model(Vector)(lambda manager, kind: models.PrimitiveModel(manager, kind, kind.llvm))
FLOATS = Vector(ir.FloatType(), LANES)
INTEGERS = Vector(ir.IntType(32), LANES)
PAIRS = Vector(ir.IntType(16), 2 * LANES)


def _pointer(context: Any, builder: Any, signature: Any, args: Any, pointee: Any) -> Any:
    """The address of a flat array's element. The array and the index are the call's first arguments."""
    data = context.make_array(signature.args[0])(context, builder, args[0]).data
    return builder.bitcast(builder.gep(data, [args[1]]), pointee.as_pointer())


def _shuffle(builder: Any, vector: Any, lanes: list[int]) -> Any:
    return builder.shuffle_vector(vector, vector, ir.VectorType(ir.IntType(32), len(lanes))(lanes))


def _broadcast(builder: Any, scalar: Any) -> Any:
    one = builder.insert_element(ir.VectorType(scalar.type, 1)(None), scalar, ir.IntType(32)(0))
    return _shuffle(builder, one, [0] * LANES)


@intrinsic
def zeros(typing: Any, dtype: Any) -> Any:
    """A vector of zeros, for `np.float32` or `np.int32`."""
    kind = FLOATS if dtype.instance_type == types.float32 else INTEGERS
    return kind(dtype), lambda *_: kind.llvm(None)


@intrinsic
def load(typing: Any, array: Any, index: Any) -> Any:
    """The floats from `index` on. Numba has no float16, so an array of those is passed as uint16."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        stored = FLOATS.llvm if array.dtype == types.float32 else ir.VectorType(ir.HalfType(), LANES)
        vector = builder.load(_pointer(context, builder, signature, args, stored), align=2)
        return vector if stored is FLOATS.llvm else builder.fpext(vector, FLOATS.llvm)

    return FLOATS(array, types.intp), generate


@intrinsic
def store(typing: Any, array: Any, index: Any, value: Any) -> Any:
    """Write a vector or one float at `index`, rounded to float16 if the array is of uint16."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        stored = args[2] if array.dtype == types.float32 else builder.fptrunc(args[2], ir.HalfType())
        builder.store(stored, _pointer(context, builder, signature, args, stored.type), align=2)

    return types.none(array, types.intp, value), generate


@intrinsic
def multiply_add(typing: Any, total: Any, vector: Any, factor: Any) -> Any:
    """`total + vector * factor`, for a float32 `factor`."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        product = builder.fmul(args[1], _broadcast(builder, args[2]), flags=["contract"])
        return builder.fadd(args[0], product, flags=["contract"])

    return FLOATS(FLOATS, FLOATS, types.float32), generate


@intrinsic
def load_pairs(typing: Any, array: Any, index: Any) -> Any:
    """A pair of int8 numbers for each lane, from `index` on."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pointer = _pointer(context, builder, signature, args, ir.VectorType(ir.IntType(8), 2 * LANES))
        return builder.sext(builder.load(pointer, align=1), PAIRS.llvm)

    return PAIRS(array, types.intp), generate


@intrinsic
def dot_add(typing: Any, total: Any, pairs: Any, pair: Any) -> Any:
    """`total` plus each lane's dot product with `pair`, which is two int16 numbers read as one int32."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        wide = ir.VectorType(ir.IntType(32), 2 * LANES)
        repeated = builder.bitcast(_broadcast(builder, args[2]), PAIRS.llvm)
        products = builder.mul(builder.sext(args[1], wide), builder.sext(repeated, wide))
        even, odd = (_shuffle(builder, products, list(range(first, 2 * LANES, 2))) for first in (0, 1))
        return builder.add(args[0], builder.add(even, odd))

    return INTEGERS(INTEGERS, PAIRS, types.int32), generate


@intrinsic
def scaled(typing: Any, integers: Any, scales: Any, factor: Any) -> Any:
    """`integers * scales * factor`, as floats."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        floats = builder.fmul(builder.sitofp(args[0], FLOATS.llvm), args[1])
        return builder.fmul(floats, _broadcast(builder, args[2]))

    return FLOATS(INTEGERS, FLOATS, types.float32), generate


@intrinsic
def maximum(typing: Any, first: Any, second: Any) -> Any:
    """The larger of two float32 numbers. Unlike `max`, it lets a loop be vectorised."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.call(_llvm_function(builder, "llvm.maxnum.f32", args[0].type, args), args)

    return types.float32(types.float32, types.float32), generate


@intrinsic
def prefetch(typing: Any, array: Any, index: Any) -> Any:
    """Start bringing an element into the cache. An index past the array's end is harmless."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        for_reading, keep_in_l2, as_data = map(ir.IntType(32), (0, 2, 1))
        args = [_pointer(context, builder, signature, args, ir.IntType(8)), for_reading, keep_in_l2, as_data]
        builder.call(_llvm_function(builder, "llvm.prefetch.p0", ir.VoidType(), args), args)

    return types.none(array, types.intp), generate


def _llvm_function(builder: Any, name: str, result: Any, args: Any) -> Any:
    signature = ir.FunctionType(result, [arg.type for arg in args])
    return cgutils.get_or_insert_function(builder.module, signature, name)
