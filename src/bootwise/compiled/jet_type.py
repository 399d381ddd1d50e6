"""Jets as a Numba type, so that a kernel written with + - * / carries exact derivatives along."""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import lower_builtin, models, register_model, type_callable

from bootwise.compiled.vectors import JET, JetBuilder


class JetType(types.Type):
    def __init__(self) -> None:
        super().__init__("jet")


jet_type = JetType()


@register_model(JetType)
class _JetModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: JetType) -> None:
        super().__init__(manager, numba_type, JET)


def _define_operator(function: Callable[..., Any], method: str) -> None:
    @type_callable(function)
    def typing(context: Any) -> Any:
        def result(a: Any, b: Any) -> Any:
            numeric = all(isinstance(side, JetType | types.Float) for side in (a, b))
            return jet_type if numeric and jet_type in (a, b) else None

        return result

    @lower_builtin(function, JetType, JetType)
    @lower_builtin(function, JetType, types.Float)
    @lower_builtin(function, types.Float, JetType)
    def lowering(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> ir.Value:
        return getattr(JetBuilder(builder), method)(*arguments)


for _name, _method in (("add", "add"), ("sub", "sub"), ("mul", "mul"), ("truediv", "div")):
    _define_operator(getattr(operator, _name), _method)
    _define_operator(getattr(operator, "i" + _name), _method)
