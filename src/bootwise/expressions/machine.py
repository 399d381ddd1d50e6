"""Expressions to machine code that computes with jets, in milliseconds.

Every function is `void f(jet *slots, double *row)`. It reads parameters and states from `slots` and data from `row`,
and writes its results to other slots. Only numbers and operations reach the code, never a user's text.
"""

import math
from collections import deque
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any
from weakref import WeakValueDictionary

from llvmlite import binding, ir

from bootwise.compiled.vectors import DOUBLE, JET, JetBuilder, is_jet
from bootwise.expressions.algebra import as_choices, build, outer_slope
from bootwise.expressions.branches import Arm, arms
from bootwise.expressions.nodes import COMPARISONS, ONE, Node, walk

_INDEX = ir.IntType(64)
_ARITHMETIC = {"+": "add", "-": "sub", "*": "mul", "/": "div"}
_C_NAMES = {"abs": "llvm.fabs.f64", "sqrt": "llvm.sqrt.f64", "trunc": "llvm.trunc.f64", "floor": "llvm.floor.f64"}


@dataclass(frozen=True)
class Function:
    """A function to compile. It reads nodes from `slots` and `columns`, and writes `results` to their slots."""

    slots: Mapping[Node, int]
    columns: Mapping[Node, int]
    results: Mapping[int, Node]
    derivatives: bool = True
    """Whether the results need derivatives."""
    hook: int | None = None
    """A slot that holds two addresses: of a routine to call before any slot is read, and of its argument."""

    def trimmed(self) -> "Function":
        """Give it with only the slots and columns that it reads."""
        read = walk(self.results.values(), stop={*self.slots, *self.columns})
        slots, columns = ({node: own[node] for node in read if node in own} for own in (self.slots, self.columns))
        return replace(self, slots=slots, columns=columns)

    @property
    def key(self) -> Hashable:
        """Functions with one key have the same code."""
        return *(tuple(part.items()) for part in (self.slots, self.columns, self.results)), self.derivatives, self.hook


@dataclass(frozen=True)
class _Compiled:
    address: int
    engine: Any
    """It owns the memory at that address."""


@dataclass(frozen=True)
class MachineCode:
    """Compiled functions, whose addresses are valid for as long as this object lives."""

    functions: Sequence[_Compiled]

    @property
    def addresses(self) -> tuple[int, ...]:
        return tuple(function.address for function in self.functions)


_IN_USE: WeakValueDictionary[Hashable, _Compiled] = WeakValueDictionary()
_RECENT: deque[MachineCode] = deque(maxlen=32)
"""These stay in use, since a model is often bound again to other records."""


def compile_functions(functions: Sequence[Function]) -> MachineCode:
    """Compile those that are not in use already. The models of a search have most of theirs in common."""
    functions = [function.trimmed() for function in functions]
    found = {function.key: own for function in functions if (own := _IN_USE.get(function.key))}
    if new := {function.key: function for function in functions if function.key not in found}:
        found.update(zip(new, _assemble(list(new.values()))))
        _IN_USE.update(found)
    _RECENT.append(code := MachineCode([found[function.key] for function in functions]))
    return code


def _assemble(functions: Sequence[Function]) -> list[_Compiled]:
    from numba.core.compiler_lock import global_compiler_lock

    module, names = ir.Module(), [f"function{index}" for index in range(len(functions))]
    for name, function in zip(names, functions):
        _Emitter(module, name, function).emit()
    text = str(module)
    with global_compiler_lock:
        engine = binding.create_mcjit_compiler(binding.parse_assembly(text), _target().create_target_machine(**_host()))
        engine.finalize_object()
        return [_Compiled(engine.get_function_address(name), engine) for name in names]


@cache
def _target() -> Any:
    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    return binding.Target.from_triple(binding.get_process_triple())


@cache
def _host() -> dict[str, Any]:
    return {"cpu": binding.get_host_cpu_name(), "features": binding.get_host_cpu_features().flatten(), "jit": True}


class _Emitter:
    def __init__(self, module: ir.Module, name: str, function: Function) -> None:
        signature = ir.FunctionType(ir.VoidType(), [JET.as_pointer(), DOUBLE.as_pointer()])
        self.code = ir.Function(module, signature, name)
        self.ir = ir.IRBuilder(self.code.append_basic_block())
        self.jets = JetBuilder(self.ir)
        self.function = function
        self.inputs = {*function.slots, *function.columns}
        self.values: dict[Node, ir.Value] = {}
        self.arms = arms(function.results.values(), self.inputs)

    def emit(self) -> None:
        if self.function.hook is not None:
            words = self.ir.bitcast(self.ir.gep(self.code.args[0], [_INDEX(self.function.hook)]), _INDEX.as_pointer())
            routine, argument = (self.ir.load(self.ir.gep(words, [_INDEX(k)])) for k in range(2))
            self.ir.call(self.ir.inttoptr(routine, ir.FunctionType(ir.VoidType(), [_INDEX]).as_pointer()), [argument])
        self._emit_arm(())
        results = {slot: self.jets.jet(self.values[node]) for slot, node in self.function.results.items()}
        for slot, result in results.items():
            self.ir.store(result, self.ir.gep(self.code.args[0], [_INDEX(slot)]), align=8)
        self.ir.ret_void()

    def compute(self, root: Node) -> ir.Value:
        for node in walk([root], stop=self.inputs):
            if node not in self.values:
                self.values[node] = self._operation(node)
                self.inputs.add(node)
        return self.values[root]

    def _emit_arm(self, arm: Arm) -> None:
        for node in self.arms.get(arm, ()):
            if node in self.values:
                continue
            if any((*arm, (node, side)) in self.arms for side in (1, 2)):
                self.values[node] = self._branch(arm, node)
            else:
                self.values[node] = self._operation(node)
            self.inputs.add(node)

    def _branch(self, arm: Arm, node: Node) -> ir.Value:
        """A choice that computes only the side that is chosen. What a side computes is unknown outside it."""
        values, inputs, ends = self.values, self.inputs, []
        blocks, joined = [self.code.append_basic_block() for _ in range(2)], self.code.append_basic_block()
        self.ir.cbranch(self._true(values[node.args[0]]), *blocks)
        for side, block in enumerate(blocks, 1):
            self.values, self.inputs = dict(values), set(inputs)
            self.ir.position_at_end(block)
            self._emit_arm((*arm, (node, side)))
            ends.append((self.values[node.args[side]], self.ir.block))
        self.values, self.inputs, incoming = values, inputs, []
        for value, block in ends:
            self.ir.position_at_end(block)
            incoming.append((self.jets.jet(value) if any(is_jet(end) for end, _ in ends) else value, block))
            self.ir.branch(joined)
        self.ir.position_at_end(joined)
        return self._joined(incoming)

    def _operation(self, node: Node) -> ir.Value:
        for places, base in zip((self.function.slots, self.function.columns), self.code.args):
            if node in places:
                loaded = self.ir.load(self.ir.gep(base, [_INDEX(places[node])]), align=8)
                return loaded if self.function.derivatives else self.jets.value(loaded)
        if node.op == "number":
            return DOUBLE(node.value)
        args = [self.values[arg] for arg in node.args]
        if node.op in _ARITHMETIC:
            return getattr(self.jets, _ARITHMETIC[node.op])(*args)
        if node.op in (*COMPARISONS, "and", "or", "not"):
            return self.ir.uitofp(self._test(node.op, args), DOUBLE)
        if node.op == "if":
            return self.ir.select(self._true(args[0]), *self.jets.alike(args[1], args[2]))
        if node.op in ("min", "max"):
            return self.compute(as_choices(node))
        if node.op == "^":
            return self._power(node, *args)
        return self.jets.mul(args[0], DOUBLE(-1)) if node.op == "neg" else self._function(node, args[0])

    def _test(self, op: str, args: list[ir.Value]) -> ir.Value:
        if op in COMPARISONS:
            return self.ir.fcmp_ordered(op, *map(self.jets.value, args))
        return getattr(self.ir, op + "_")(*map(self._true, args))

    def _true(self, x: ir.Value) -> ir.Value:
        return self.ir.fcmp_ordered("!=", self.jets.value(x), DOUBLE(0))

    def _function(self, node: Node, x: ir.Value) -> ir.Value:
        plain = self._plain(node.args[0])
        if is_jet(x):
            result, slope = self.compute(Node(node.op, plain)), self.compute(outer_slope(node.op, plain))
            return (self.jets.chain if node.op == "exp" else self.jets.steep_chain)(x, result, slope)
        if node.op == "logit":
            return self.compute(build("log", build("/", plain, build("-", ONE, plain))))
        if node.op == "expit":
            return self.compute(build("/", ONE, build("+", ONE, build("exp", build("neg", plain)))))
        return self._library(_C_NAMES.get(node.op, node.op), x)

    def _power(self, node: Node, base: ir.Value, exponent: ir.Value) -> ir.Value:
        if node.args[1].op == "number" and node.args[1].value in range(2, 17):
            lower = build("^", node.args[0], build("-", node.args[1], ONE))
            return self.jets.mul(self.compute(lower), base)
        a, b = self.jets.value(base), self.jets.value(exponent)
        logarithm = self.compute(Node("log", self._plain(node.args[0]))) if is_jet(exponent) else None
        result = self._library("pow", a, b) if logarithm is None else self._by_logarithm(a, b, logarithm)
        at_zero = self.ir.fcmp_ordered("==", a, DOUBLE(0))
        power = result
        if is_jet(base):
            flat = self.ir.select(self.ir.fcmp_ordered("<", b, DOUBLE(1)), DOUBLE(math.inf), DOUBLE(0))
            limit = self.ir.select(self.ir.fcmp_ordered("==", b, DOUBLE(1)), b, flat)
            slope = self.ir.select(at_zero, limit, self.ir.fdiv(self.ir.fmul(b, result), a))
            power = self.jets.steep_chain(base, result, slope)
        if is_jet(exponent):
            slope = self.ir.select(at_zero, DOUBLE(0), self.ir.fmul(result, logarithm))
            power = self.jets.add(power, self.jets.steep_chain(exponent, DOUBLE(0), slope))
        return power

    def _by_logarithm(self, a: ir.Value, b: ir.Value, logarithm: ir.Value) -> ir.Value:
        """Where log(a) is needed anyway, exp(b log(a)) costs far less than `pow`, which is kept for the extremes."""
        product, sides = self.ir.fmul(b, logarithm), []
        ordinary = self.ir.fcmp_ordered("<", self._library(_C_NAMES["abs"], product), DOUBLE(700))
        with self.ir.if_else(ordinary) as (quickly, otherwise):
            with quickly:
                sides.append((self._library("exp", product), self.ir.block))
            with otherwise:
                sides.append((self._library("pow", a, b), self.ir.block))
        return self._joined(sides)

    def _joined(self, sides: list[tuple[ir.Value, ir.Block]]) -> ir.Value:
        chosen = self.ir.phi(sides[0][0].type)
        for value, block in sides:
            chosen.add_incoming(value, block)
        return chosen

    def _plain(self, node: Node) -> Node:
        """A node that stands for the value of `node`, without its derivatives."""
        if not is_jet(self.values[node]):
            return node
        plain = Node("value of", node)
        if plain not in self.values:
            self.values[plain] = self.jets.value(self.values[node])
            self.inputs.add(plain)
        return plain

    def _library(self, name: str, *args: ir.Value) -> ir.Value:
        module = self.code.module
        known = module.globals.get(name) or ir.Function(module, ir.FunctionType(DOUBLE, [DOUBLE] * len(args)), name)
        return self.ir.call(known, args)
