"""Four running sums in one vector register, where Numba would keep four numbers apart."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model

from prevspark.classifiers.kernel.simd import address

_DOUBLES, _PAIR = ir.VectorType(ir.DoubleType(), 4), ir.VectorType(ir.FloatType(), 2)


class _Lanes(types.Type):
    pass


_LANES = _Lanes("four_sums")
register_model(_Lanes)(lambda manager, kind: models.PrimitiveModel(manager, kind, _DOUBLES))


@intrinsic
def no_sums(_: Any) -> Any:
    return _LANES(), lambda *_: ir.Constant(_DOUBLES, [0.0] * 4)


@intrinsic
def plus_products(
    _: Any, sums: Any, factors: Any, at: Any, floats: Any, first: Any, second: Any
) -> Any:
    """`sums` plus the four `factors` from `at`, times the two floats at `first` and `second`."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        factor = builder.load(address(context, builder, signature, args, 1, _DOUBLES), align=8)
        pairs = (
            builder.load(address(context, builder, signature, [*args[:4], own], 3, _PAIR), align=4)
            for own in args[4:]
        )
        order = ir.Constant(ir.VectorType(ir.IntType(32), 4), [0, 1, 2, 3])
        values = builder.fpext(builder.shuffle_vector(*pairs, order), _DOUBLES)
        return builder.fadd(args[0], builder.fmul(factor, values))

    return _LANES(_LANES, factors, types.uint64, floats, types.uint64, types.uint64), build


@intrinsic
def as_numbers(_: Any, sums: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        lanes = [builder.extract_element(args[0], ir.IntType(32)(lane)) for lane in range(4)]
        return cgutils.pack_array(builder, lanes)

    return types.UniTuple(types.float64, 4)(_LANES), build
