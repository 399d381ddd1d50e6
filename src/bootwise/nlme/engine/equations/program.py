"""Split a model's equations by how often they must be computed, and lay them out for the compiler.

What depends on the data alone is computed once, into columns. What depends on parameters is computed once for a subject
(`begin`), or when the covariates that it reads change (`prepare`). Only the rest is computed at each observation
(`observe`) or solver step (`derive`).
"""

from dataclasses import dataclass
from functools import cache

import numpy as np

from bootwise.expressions.algebra import derivative, with_stable_hills
from bootwise.expressions.evaluation import evaluate_by_row
from bootwise.expressions.machine import Function
from bootwise.expressions.nodes import Node, depending, frontier, leaves, walk
from bootwise.nlme.data.records import Records
from bootwise.nlme.engine.equations.directions import variables_read
from bootwise.nlme.engine.equations.dose_inputs import HISTORY, DoseInputs
from bootwise.nlme.engine.equations.features import HORIZON, features, without_overflow
from bootwise.nlme.engine.equations.linear import DRIVING, LinearBlock, Split
from bootwise.nlme.engine.equations.own_dose import OWN_DOSE, OwnDose
from bootwise.nlme.engine.equations.ties import Tie, find_ties
from bootwise.nlme.model.coordinates import Layout
from bootwise.nlme.model.definition import CLOCK, DOSING_PROPERTIES, SUBPOPULATION, Model, amount, eta

_SETTLED = ("natural", "eta", "carried", "subpopulation", OWN_DOSE)
_MOVING = ("amount", "clock", "horizon", DRIVING, HISTORY)
_FUNCTIONS = {
    "observe": "outputs",
    "derive": "slopes",
    "derive_driven": "driven_slopes",
    "linearise": "jacobian",
    "linearise_driven": "driven_jacobian",
    "remember": "memory",
    "measure_switches": "switch_gaps",
    "measure_shapes": "shapes",
}
_PLAIN_FUNCTIONS = {
    "bound_switches": "switch_bounds",
    "bound_inputs": "input_bounds",
    "measure_inputs": "input_values",
    "count_thresholds": "thresholds",
}
"""The slots that each function fills. The results of these last need no derivatives."""


@dataclass(frozen=True, eq=False)
class Program:
    """A model's equations as functions that read and write one array of jets, the *slots*."""

    functions: dict[str, Function]
    regions: dict[str, slice]
    """Where each group of values lies among the slots."""
    presets: dict[int, float]
    """Slots that hold a constant."""
    columns: np.ndarray
    """The values that depend on the data alone, by record."""
    refresh: np.ndarray
    """The records at which `prepare` must run again."""
    watched: np.ndarray
    """The compartments whose amounts are read at a record."""
    linear: bool
    """Whether the differential equations are linear in the amounts, and so are solved exactly."""
    split: Split | None
    """If not, how a linear block of them drives the rest, where one does."""
    timed: bool
    """Whether the differential equations read the clock."""
    routes: list[int]
    """For each use of `transit`, the compartment whose doses it carries."""
    own_dose: np.ndarray
    """By record, the values of the slots of that name while its doses enter."""
    read: np.ndarray
    """For each subject and element of z = (η, θ), whether its records can reach it."""
    ties: dict[int, list[Tie]]
    """The parameters that are mu-referenced. `measure_ties` gives their ratios, in this order."""
    origin: "Program | None" = None
    """The program whose machine code it shares, if it differs from that in its `columns` alone."""


def compile_program(layout: Layout, records: Records) -> Program:
    given = _stabilised(layout.model.replacing(layout.inputs()))
    own = OwnDose.of(DoseInputs.of(given), records)
    by_row = cache(lambda node: evaluate_by_row(node, records))
    ties = find_ties(
        given.roots(), layout.thetas, len(given.effect_names), lambda node: bool(_changes(by_row(node), records).any())
    )
    tied = {"tie_ratios": [tie.ratio for own in ties.values() for tie in own]}
    doses, model = own.doses, own.doses.model
    slopes = [part.slope for part in model.compartments]
    block, nothing = LinearBlock.of(slopes), LinearBlock([], [], [])
    linear = len(block.members) == len(slopes)
    prepared = {name: [getattr(part, name) for part in model.compartments] for name in DOSING_PROPERTIES}
    integrated = [] if linear else slopes
    solving = {"slopes": [without_overflow(slope) for slope in integrated], **features(integrated)}
    # The solver's watch on tested amounts reads those of the whole system.
    split = Split.of(solving["slopes"], nothing if linear or solving["thresholds"] else block)
    solving["shapes"] = doses.shapes
    solving["driven_slopes"], whole = split.slopes, block if linear else nothing
    solving["jacobian"] = _jacobian(solving["slopes"], [amount(i) for i in range(len(slopes))])
    solving["driven_jacobian"] = _jacobian(split.slopes, split.inputs["driven_amounts"])
    prepared |= {"matrix": whole.matrix, "source": whole.source}
    prepared |= {
        "membership": [model.membership],
        "block_matrix": split.block.matrix,
        "block_source": split.block.source,
    }
    repeated = {"outputs": model.outputs(), "memory": list(model.carried), **solving}
    settled, moving = ([node for nodes in group.values() for node in nodes] for group in (prepared, repeated))

    live = depending(settled + moving + tied["tie_ratios"], lambda node: node.op in (*_SETTLED, *_MOVING))
    data = {node: by_row(node) for node in frontier(settled + moving + tied["tie_ratios"], live)}
    steering = set(walk(settled + [node for nodes in solving.values() for node in nodes], stop=data))
    changing = {node for node, values in data.items() if _changes(values, records).any()}
    restless = changing - steering
    varying = depending(moving, lambda node: node.op in _MOVING or node in restless) & (live | restless)
    unsteady = depending(settled + moving, lambda node: node.op in (*_MOVING, "carried", OWN_DOSE) or node in changing)
    lasting = [node for node in frontier(settled + moving, unsteady) if node in live and node.args]
    lasting = lasting if model.carried or changing & steering else []
    prepared["memo"] = [
        node for node in frontier(moving, varying) if node in live and node.args and node not in lasting
    ]

    inputs = _inputs(model, layout.thetas) | split.inputs | doses.inputs | {"own_dose": own.inputs, "lasting": lasting}
    regions = _regions({name: len(nodes) for name, nodes in (inputs | repeated | prepared | tied).items()})
    reading, memo = _slots(inputs, regions), _slots({"memo": prepared["memo"]}, regions)
    columns = {node: position for position, node in enumerate(data)}
    written = {slot: node for name in prepared for slot, node in enumerate(prepared[name], regions[name].start)}
    functions = {"prepare": Function(reading, columns, {s: n for s, n in written.items() if n.op != "number"})}
    sources = {node: slot for node, slot in reading.items() if node not in lasting}
    functions["begin"] = Function(sources, columns, dict(enumerate(lasting, regions["lasting"].start)))
    ratios = dict(enumerate(tied["tie_ratios"], regions["tie_ratios"].start))
    functions["measure_ties"] = Function(sources, columns, ratios, derivatives=False)
    for function, name in (_FUNCTIONS | _PLAIN_FUNCTIONS).items():
        results = dict(enumerate(repeated[name], regions[name].start))
        arrives = doses.routes and any(kind.startswith("arrival") for kind, _ in leaves(repeated[name], HISTORY))
        hook = regions["hook"].start if arrives else None
        functions[function] = Function(reading | memo, columns, results, function in _FUNCTIONS, hook)
    refresh = np.full(len(records.table), bool(model.carried))
    for node in changing - restless:
        refresh |= _changes(data[node], records)
    return Program(
        functions,
        regions,
        presets={slot: node.value for slot, node in written.items() if node.op == "number"},
        columns=np.column_stack([*data.values(), np.zeros(len(records.table))]),
        refresh=refresh,
        watched=np.array(leaves([*model.outputs(), *model.carried], "amount"), dtype=np.int64),
        linear=linear,
        split=split if split.driven else None,
        timed=CLOCK in walk(slopes),
        routes=doses.routes,
        own_dose=own.values,
        read=variables_read(settled + moving, inputs["variables"], data, records.starts),
        ties=ties,
    )


def _stabilised(model: Model) -> Model:
    """A sigmoid of a covariate can turn into a step. One of an amount or of time is left as the solvers know it."""
    moving = depending(model.roots(), lambda node: node.op in ("amount", "clock"))
    steep = [node for node in walk(model.roots()) if node.op == "^" and node not in moving]
    return model.mapped(lambda node: with_stable_hills(node, moving)) if len(steep) > 1 else model


def _jacobian(slopes: list[Node], amounts: list[Node]) -> list[Node]:
    return [derivative(slope, variable) for slope in slopes for variable in (*amounts, CLOCK)]


def _inputs(model: Model, thetas: int) -> dict[str, list[Node]]:
    return {
        "variables": [*map(eta, range(len(model.effect_names))), *(Node("natural", value=k) for k in range(thetas))],
        "amounts": [amount(i) for i in range(len(model.compartments))],
        "clock": [CLOCK],
        "subpopulation": [SUBPOPULATION],
        "horizon": [HORIZON],
        "memory": [Node("carried", value=i) for i in range(len(model.carried))],
    }


def _regions(sizes: dict[str, int]) -> dict[str, slice]:
    ends = np.cumsum(list(sizes.values())).tolist()
    return {name: slice(end - size, end) for (name, size), end in zip(sizes.items(), ends)}


def _slots(groups: dict[str, list[Node]], regions: dict[str, slice]) -> dict[Node, int]:
    return {node: slot for name, nodes in groups.items() for slot, node in enumerate(nodes, regions[name].start)}


def _changes(values: np.ndarray, records: Records) -> np.ndarray:
    return np.asarray(np.append(False, values[1:] != values[:-1]) & ~records.first)
