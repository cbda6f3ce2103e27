"""Vector registers for Numba, which otherwise keeps a matrix product's running sums in memory.

All but VNNI's dot product are plain LLVM operations, for which LLVM picks each processor's own instructions.
"""

from typing import Any

import numba
from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model

_FEATURES = binding.get_host_cpu_features()
LANES = 32 if _FEATURES.get("avx512bw") else 16  # two registers of 32-bit numbers
# The products that one instruction sums into each lane: four of 8-bit numbers with VNNI, or two of 16-bit.
DOT = 4 if _FEATURES.get("avx512vnni") else 2

kernel = numba.njit(cache=True, fastmath=True, nogil=True, error_model="numpy")
parallel_kernel = numba.njit(cache=True, fastmath=True, nogil=True, error_model="numpy", parallel=True)


class Vector(types.Type):  # type: ignore[misc]
    def __init__(self, element: Any, lanes: int) -> None:
        self.llvm = ir.VectorType(element, lanes)
        super().__init__(str(self.llvm))


register_model(Vector)(lambda manager, kind: models.PrimitiveModel(manager, kind, kind.llvm))
FLOATS = Vector(ir.FloatType(), LANES)
INTEGERS = Vector(ir.IntType(32), LANES)
BYTES = Vector(ir.IntType(8), DOT * LANES)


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
def load_bytes(typing: Any, array: Any, index: Any) -> Any:
    """DOT unsigned bytes for each lane, from `index` on."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_pointer(context, builder, signature, args, BYTES.llvm), align=1)

    return BYTES(array, types.intp), generate


@intrinsic
def broadcast(typing: Any, integer: Any) -> Any:
    """A vector with the same int32 in every lane."""
    return INTEGERS(types.int32), lambda context, builder, signature, args: _broadcast(builder, args[0])


@intrinsic
def dot_add(typing: Any, total: Any, weights: Any, inputs: Any) -> Any:
    """`total` plus each lane's dot product with `inputs`, which is DOT signed numbers read as one int32."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        inputs = builder.bitcast(
            _broadcast(builder, args[2]), ir.VectorType(ir.IntType(32 // DOT), DOT * LANES)
        )
        return (_dot_fours if DOT == 4 else _dot_pairs)(builder, args[0], args[1], inputs)

    return INTEGERS(INTEGERS, BYTES, types.int32), generate


def _dot_pairs(builder: Any, total: Any, weights: Any, inputs: Any) -> Any:
    wide = ir.VectorType(ir.IntType(32), 2 * LANES)
    products = builder.mul(builder.zext(weights, wide), builder.sext(inputs, wide))
    even, odd = (_shuffle(builder, products, list(range(first, 2 * LANES, 2))) for first in (0, 1))
    return builder.add(total, builder.add(even, odd))


def _dot_fours(builder: Any, *operands: Any) -> Any:
    halves = []
    for first in (0, LANES // 2):
        lanes = list(range(first, first + LANES // 2))
        args = [_shuffle(builder, builder.bitcast(one, INTEGERS.llvm), lanes) for one in operands]
        instruction = _llvm_function(builder, "llvm.x86.avx512.vpdpbusd.512", args[0].type, args)
        halves.append(builder.call(instruction, args))
    return builder.shuffle_vector(*halves, INTEGERS.llvm(list(range(LANES))))


@intrinsic
def to_floats(typing: Any, integers: Any) -> Any:
    return FLOATS(INTEGERS), lambda context, builder, signature, args: builder.sitofp(args[0], FLOATS.llvm)


@intrinsic
def multiply(typing: Any, first: Any, second: Any) -> Any:
    return FLOATS(FLOATS, FLOATS), lambda context, builder, signature, args: builder.fmul(*args)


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
