"""SIMD vectors as values inside kernels.

A vector has a dtype and a fixed number of lanes. `+`, `-`, `*` and `/` work lane by lane, also with a scalar
on the right. Only LLVM's generic vector instructions are used, so the same code runs on AVX-512, AVX2 and
Arm. Arrays are addressed flat, by element, and nothing here checks bounds.
"""

import operator
from collections.abc import Callable, Iterable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable

Vector = Any  # for annotations: these values exist only in compiled code

_INT32 = ir.IntType(32)


class VectorType(types.Type):
    def __init__(self, dtype: Any, lanes: int) -> None:
        self.dtype = dtype
        self.lanes = lanes
        self.is_float = isinstance(dtype, types.Float)
        super().__init__(f"{dtype}x{lanes}")


@register_model(VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: VectorType) -> None:
        element = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(element, vector.lanes))


def instruction(result: Callable[..., Any]) -> Callable[[Callable[..., Any]], Any]:
    """Define a function for kernels by the LLVM code it emits.

    `result` maps the arguments' types to the result's. The decorated function gets Numba's context, the
    builder, the signature and then the arguments.
    """

    def define(emit: Callable[..., Any]) -> Any:
        def stub(*arguments: Any) -> Any:
            raise TypeError(f"{emit.__name__} works only inside a kernel")

        def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            value = emit(context, builder, signature, *arguments)
            return context.get_dummy_value() if value is None else value

        stub.__name__ = emit.__name__
        stub.__doc__ = emit.__doc__
        type_callable(stub)(lambda context: result)
        lower_builtin(stub, types.VarArg(types.Any))(lower)
        return stub

    return define


def shuffle(builder: Any, first: Any, second: Any, lanes: Iterable[int]) -> Any:
    """Emit a vector of the chosen lanes, which are numbered through `first` and then `second`."""
    chosen = list(lanes)
    return builder.shuffle_vector(first, second, ir.Constant(ir.VectorType(_INT32, len(chosen)), chosen))


def address(context: Any, builder: Any, array_type: Any, array: Any, index: Any, pointee: Any) -> Any:
    """Emit a pointer of the `pointee` type to one element of an array."""
    data = context.make_array(array_type)(context, builder, array).data
    return builder.bitcast(builder.gep(data, [index]), pointee.as_pointer())


def convert(context: Any, builder: Any, value: Any, source: VectorType, target: VectorType) -> Any:
    """Emit the conversion of a vector to another dtype."""
    if source.is_float and not target.is_float:
        raise TypeError("floats are rounded to integers one at a time")
    if source.is_float:
        change = builder.fpext if target.dtype.bitwidth > source.dtype.bitwidth else builder.fptrunc
    elif target.is_float:
        change = builder.sitofp if source.dtype.signed else builder.uitofp
    else:
        change = builder.sext if source.dtype.signed else builder.zext
    return change(value, context.get_value_type(target))


def spread(context: Any, builder: Any, value: Any, source: Any, vector: VectorType) -> Any:
    """Emit `value` as a vector. A scalar is repeated in every lane."""
    if isinstance(source, VectorType):
        return value
    empty = ir.Constant(context.get_value_type(vector), ir.Undefined)
    first = builder.insert_element(empty, context.cast(builder, value, source, vector.dtype), _INT32(0))
    return shuffle(builder, first, empty, [0] * vector.lanes)


def _operands(context: Any, builder: Any, signature: Any, left: Any, right: Any) -> tuple[Any, Any]:
    return left, spread(context, builder, right, signature.args[1], signature.args[0])


def _call(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    function_type = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, function_type, name), arguments)


def _compare(builder: Any, vector: VectorType, relation: str, left: Any, right: Any) -> Any:
    compare = builder.fcmp_ordered if vector.is_float else builder.icmp_signed
    return compare(relation, left, right)


def _define_arithmetic(symbols: Iterable[Any], on_floats: str, on_integers: str) -> None:
    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        left, right = _operands(context, builder, signature, *arguments)
        if signature.return_type.is_float:
            return getattr(builder, on_floats)(left, right, flags=["contract"])  # allows fused multiply-add
        return getattr(builder, on_integers)(left, right)

    def result(left: Any, right: Any) -> Any:
        fits = isinstance(left, VectorType) and (right == left or isinstance(right, types.Number))
        return left if fits else None

    for symbol in symbols:
        type_callable(symbol)(lambda context: result)
        lower_builtin(symbol, VectorType, types.Any)(lower)


_define_arithmetic((operator.add, operator.iadd), "fadd", "add")
_define_arithmetic((operator.sub, operator.isub), "fsub", "sub")
_define_arithmetic((operator.mul, operator.imul), "fmul", "mul")
_define_arithmetic((operator.truediv,), "fdiv", "sdiv")
_define_arithmetic((operator.or_,), "", "or_")
_define_arithmetic((operator.xor,), "", "xor")


def _sized(dtype: Any, lanes: Any) -> VectorType | None:
    return VectorType(dtype, lanes.literal_value) if isinstance(lanes, types.IntegerLiteral) else None


@instruction(lambda array, index, lanes: _sized(array.dtype, lanes))
def load(context: Any, builder: Any, signature: Any, array: Any, index: Any, lanes: Any) -> Any:
    """Return `array.flat[index : index + lanes]`. `lanes` must be a constant."""
    vector = context.get_value_type(signature.return_type)
    return builder.load(address(context, builder, signature.args[0], array, index, vector), align=1)


@instruction(lambda array, indices: VectorType(array.dtype, indices.lanes))
def gather(context: Any, builder: Any, signature: Any, array: Any, indices: Any) -> Any:
    """Return `array[indices]`."""
    vector = context.get_value_type(signature.return_type)(None)
    for number in map(indices.type.element, range(indices.type.count)):
        index = builder.extract_element(indices, number)
        item = builder.load(address(context, builder, signature.args[0], array, index, vector.type.element), align=1)
        vector = builder.insert_element(vector, item, number)
    return vector


@instruction(lambda array, index, vector: types.none if vector.dtype == array.dtype else None)
def store(context: Any, builder: Any, signature: Any, array: Any, index: Any, vector: Any) -> None:
    builder.store(vector, address(context, builder, signature.args[0], array, index, vector.type), align=1)


@instruction(lambda value, lanes: _sized(types.unliteral(value), lanes))
def filled(context: Any, builder: Any, signature: Any, value: Any, lanes: Any) -> Any:
    return spread(context, builder, value, signature.args[0], signature.return_type)


@instruction(lambda array, value, lanes: _sized(array.dtype, lanes))
def filled_like(context: Any, builder: Any, signature: Any, array: Any, value: Any, lanes: Any) -> Any:
    """Return `lanes` copies of a value, in an array's dtype."""
    return spread(context, builder, value, signature.args[1], signature.return_type)


@instruction(lambda vector, array: VectorType(array.dtype, vector.lanes))
def stored_as(context: Any, builder: Any, signature: Any, vector: Any, array: Any) -> Any:
    """Return the vector converted to an array's dtype."""
    return convert(context, builder, vector, signature.args[0], signature.return_type)


@instruction(lambda vector, dtype: VectorType(dtype.instance_type, vector.lanes))
def astype(context: Any, builder: Any, signature: Any, vector: Any, dtype: Any) -> Any:
    return convert(context, builder, vector, signature.args[0], signature.return_type)


@instruction(lambda left, right: left)
def minimum(context: Any, builder: Any, signature: Any, left: Any, right: Any) -> Any:
    """Return the lesser value in each lane, or `right` where either is NaN. `maximum` treats NaN alike."""
    left, right = _operands(context, builder, signature, left, right)
    return builder.select(_compare(builder, signature.args[0], "<", left, right), left, right)


@instruction(lambda left, right: left)
def maximum(context: Any, builder: Any, signature: Any, left: Any, right: Any) -> Any:
    left, right = _operands(context, builder, signature, left, right)
    return builder.select(_compare(builder, signature.args[0], ">", left, right), left, right)


def _suffix(vector: VectorType) -> str:
    return f"v{vector.lanes}f{vector.dtype.bitwidth}"


@instruction(lambda vector: vector)
def absolute(context: Any, builder: Any, signature: Any, vector: Any) -> Any:
    if not signature.return_type.is_float:
        return builder.select(builder.icmp_signed("<", vector, vector.type(None)), builder.neg(vector), vector)
    return _call(builder, f"llvm.fabs.{_suffix(signature.return_type)}", vector.type, vector)


@instruction(lambda vector: vector)
def root(context: Any, builder: Any, signature: Any, vector: Any) -> Any:
    return _call(builder, f"llvm.sqrt.{_suffix(signature.return_type)}", vector.type, vector)


@instruction(lambda left, right: types.int64)
def at_most(context: Any, builder: Any, signature: Any, left: Any, right: Any) -> Any:
    """Return an integer with a bit set for each lane where `left <= right`."""
    holds = _compare(builder, signature.args[0], "<=", *_operands(context, builder, signature, left, right))
    return builder.zext(builder.bitcast(holds, ir.IntType(holds.type.count)), ir.IntType(64))


@instruction(lambda vector, bits: vector)
def keep(context: Any, builder: Any, signature: Any, vector: Any, bits: Any) -> Any:
    """Return the vector with zero in each lane whose bit is not set."""
    lanes = vector.type.count
    chosen = builder.bitcast(builder.trunc(bits, ir.IntType(lanes)), ir.VectorType(ir.IntType(1), lanes))
    return builder.select(chosen, vector, ir.Constant(vector.type, None))


@instruction(lambda vector, number: vector.dtype)
def lane(context: Any, builder: Any, signature: Any, vector: Any, number: Any) -> Any:
    return builder.extract_element(vector, number)


@instruction(lambda vector: vector.dtype)
def total(context: Any, builder: Any, signature: Any, vector: Any) -> Any:
    """Return the sum of a float vector's lanes, always added in the same order."""
    while vector.type.count > 1:
        half = vector.type.count // 2
        halves = [shuffle(builder, vector, vector, range(start, start + half)) for start in (0, half)]
        vector = builder.fadd(*halves)
    return builder.extract_element(vector, _INT32(0))


@instruction(lambda vector: VectorType(types.int32, 16))
def paired_squares(context: Any, builder: Any, signature: Any, vector: Any) -> Any:
    """Return the 16 sums of squares of int16 lanes shaped (rows, 16, 2). Each row takes one multiply-add."""
    sums = ir.Constant(ir.VectorType(_INT32, 16), None)
    for start in range(0, vector.type.count, 32):
        row = builder.sext(shuffle(builder, vector, vector, range(start, start + 32)), ir.VectorType(_INT32, 32))
        squares = builder.mul(row, row)
        pair = [shuffle(builder, squares, squares, range(first, 32, 2)) for first in (0, 1)]
        sums = builder.add(sums, builder.add(*pair))
    return sums


@instruction(lambda vector, first: VectorType(vector.dtype, 16) if isinstance(first, types.IntegerLiteral) else None)
def every_other(context: Any, builder: Any, signature: Any, vector: Any, first: Any) -> Any:
    """Return 16 lanes, two apart, beginning with the constant `first`."""
    return shuffle(builder, vector, vector, range(signature.args[1].literal_value, vector.type.count, 2)[:16])


@instruction(lambda vector: vector)
def times_i(context: Any, builder: Any, signature: Any, vector: Any) -> Any:
    """Multiply complex numbers, whose real parts fill the first half of the lanes, by i."""
    lanes = vector.type.count
    return shuffle(builder, builder.fneg(vector), vector, range(lanes // 2, lanes + lanes // 2))


@instruction(lambda source, start, step, target, target_start, target_step: types.none)
def transpose(context: Any, builder: Any, signature: Any, *arguments: Any) -> None:
    """Copy a 16 x 16 square, transposed. Source and target are each an array, a first index and a row step."""
    row_type = context.get_value_type(VectorType(signature.args[0].dtype, 16))

    def row_address(side: int, row: int) -> Any:
        array, start, step = arguments[side : side + 3]
        index = builder.add(start, builder.mul(step, step.type(row)))
        return address(context, builder, signature.args[side], array, index, row_type)

    rows = [builder.load(row_address(0, row), align=1) for row in range(16)]
    for number, row in enumerate(transposed(builder, rows)):
        builder.store(row, row_address(3, number), align=1)


def transposed(builder: Any, rows: list[Any]) -> list[Any]:
    """Emit the columns of 16 vectors of 16 lanes.

    It transposes squares of 4 x 4, and then moves their rows whole. Without AVX-512, any shuffle that takes single
    lanes across groups of four needs several instructions.
    """
    halves = [[4 * group + half + 16 * (at % 2) + at // 2 for group in range(4) for at in range(4)] for half in (0, 2)]
    for _ in range(2):
        rows = [shuffle(builder, rows[i], rows[i + 2], half) for i in range(16) if i % 4 < 2 for half in halves]
    groups = [[4 * group + at for group in range(first, 8, 2) for at in range(4)] for first in (0, 1)]
    for apart in (4, 8):
        rows = [shuffle(builder, rows[i & ~apart], rows[i | apart], groups[i & apart > 0]) for i in range(16)]
    return rows


@instruction(lambda array, index: types.none)
def prefetch(context: Any, builder: Any, signature: Any, array: Any, index: Any) -> None:
    """Start loading an element's cache line. Any index is safe."""
    pointer = address(context, builder, signature.args[0], array, index, ir.IntType(8))
    _call(builder, "llvm.prefetch.p0", ir.VoidType(), pointer, _INT32(0), _INT32(3), _INT32(1))


@instruction(lambda bits: types.int64)
def lowest_bit(context: Any, builder: Any, signature: Any, bits: Any) -> Any:
    """Return the index of the lowest set bit. At least one bit must be set."""
    return builder.cttz(bits, cgutils.true_bit)


@instruction(lambda bits: types.int64)
def bit_count(context: Any, builder: Any, signature: Any, bits: Any) -> Any:
    return builder.ctpop(bits)
