"""Arithmetic on vectors of uint16 that never wraps around."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from lumberyard.compiled.vectors import VectorType, instruction

HIGHEST = 65535


def _intrinsic(builder: Any, name: str, left: Any, right: Any) -> Any:
    function_type = ir.FunctionType(left.type, [left.type, left.type])
    function = cgutils.get_or_insert_function(builder.module, function_type, f"llvm.{name}.v{left.type.count}i16")
    return builder.call(function, [left, right])


def _alike(left: Any, right: Any) -> Any:
    return left if left == right and left.dtype == types.uint16 else None


@instruction(_alike)
def capped_sum(context: Any, builder: Any, signature: Any, left: Any, right: Any) -> Any:
    """Return `min(left + right, HIGHEST)`."""
    return _intrinsic(builder, "uadd.sat", left, right)


@instruction(_alike)
def excess(context: Any, builder: Any, signature: Any, left: Any, right: Any) -> Any:
    """Return `max(left - right, 0)`."""
    return _intrinsic(builder, "usub.sat", left, right)


@instruction(_alike)
def lesser(context: Any, builder: Any, signature: Any, left: Any, right: Any) -> Any:
    return _intrinsic(builder, "umin", left, right)


@instruction(_alike)
def high_product(context: Any, builder: Any, signature: Any, left: Any, right: Any) -> Any:
    """Return `left * right // 65536`."""
    wide = ir.VectorType(ir.IntType(32), left.type.count)
    product = builder.mul(builder.zext(left, wide), builder.zext(right, wide))
    return builder.trunc(builder.lshr(product, ir.Constant(wide, [16] * wide.count)), left.type)


@instruction(lambda vector: VectorType(types.uint16, vector.lanes))
def rounded_down(context: Any, builder: Any, signature: Any, vector: Any) -> Any:
    """Convert floats, which must lie between 0 and `HIGHEST`."""
    whole = builder.fptosi(vector, ir.VectorType(ir.IntType(32), vector.type.count))
    return builder.trunc(whole, context.get_value_type(signature.return_type))
