"""Arithmetic on two rows of a float32 matrix, each as one vector of the processor, for code that numba compiles.

numba compiles a loop over so few numbers to scalar code, which is several times slower. These functions give LLVM
vector instructions. The matrix must be C-contiguous, and `width` must be its number of columns, as a constant.
"""

from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils

FLOAT = ir.FloatType()
intrinsic: Any = extending.intrinsic  # callers leave out the first argument, which mypy cannot follow


def row_pointers(context: Any, builder: Any, signature: Any, arguments: Any) -> list[Any]:
    """Pointers to the rows of a call whose arguments start with `matrix, width, row, other`."""
    start = context.make_array(signature.args[0])(context, builder, arguments[0]).data
    vector = ir.VectorType(FLOAT, signature.args[1].literal_value)
    offsets = [builder.mul(row, row.type(vector.count)) for row in arguments[2:4]]
    return [builder.bitcast(builder.gep(start, [offset]), vector.as_pointer()) for offset in offsets]


def repeated(builder: Any, number: Any, vector: Any) -> Any:
    """A vector of the type `vector` with `number` in each place."""
    first = builder.insert_element(vector(None), number, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), vector.count)(None))


@intrinsic(prefer_literal=True)
def squared_distance(_: Any, matrix: Any, width: Any, row: Any, other: Any) -> Any:
    """`((matrix[row] - matrix[other]) ** 2).sum()`"""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pointers = row_pointers(context, builder, signature, arguments)
        gap = builder.fsub(*(builder.load(pointer, align=4) for pointer in pointers))
        name, kind = f"llvm.vector.reduce.fadd.v{gap.type.count}f32", ir.FunctionType(FLOAT, [FLOAT, gap.type])
        add_up = cgutils.get_or_insert_function(builder.module, kind, name)
        return builder.call(add_up, [FLOAT(-0.0), builder.fmul(gap, gap)], fastmath=["reassoc"])

    return types.float32(matrix, width, types.intp, types.intp), generate


@intrinsic(prefer_literal=True)
def move(_: Any, matrix: Any, width: Any, row: Any, other: Any, scale: Any, limit: Any, is_mutual: Any) -> Any:
    """Add `clip(scale * (matrix[row] - matrix[other]), -limit, limit)` to `row`. If mutual, take it from `other`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        pointers = row_pointers(context, builder, signature, arguments)
        first, second = (builder.load(pointer, align=4) for pointer in pointers)
        factor, most = (repeated(builder, number, first.type) for number in arguments[4:6])
        least = builder.fneg(most)
        step = builder.fmul(factor, builder.fsub(first, second))
        step = builder.select(builder.fcmp_ordered("<", step, most), step, most)
        step = builder.select(builder.fcmp_ordered(">", step, least), step, least)
        builder.store(builder.fadd(first, step), pointers[0], align=4)
        if is_mutual.literal_value:
            builder.store(builder.fsub(second, step), pointers[1], align=4)

    return types.void(matrix, width, types.intp, types.intp, types.float32, types.float32, is_mutual), generate
