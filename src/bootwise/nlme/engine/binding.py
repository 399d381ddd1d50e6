"""Join a model to its data: what the model leaves open until the records are known."""

from dataclasses import replace

import numpy as np
import pandas as pd

from bootwise.core.errors import InputError
from bootwise.expressions.algebra import build, total
from bootwise.expressions.evaluation import evaluate_by_row
from bootwise.expressions.nodes import ZERO, Node, depending, is_model_value, name, number, substitute, walk
from bootwise.nlme.data.records import Records, earlier_in_group
from bootwise.nlme.engine.problem import Problem
from bootwise.nlme.model.definition import CLOCK, Model, eta
from bootwise.nlme.model.limits import refuse_oversized
from bootwise.nlme.model.methods import Method, MethodName


def bind(model: Model, records: Records, method: Method | MethodName | None) -> Problem:
    """The problem of fitting a model to records.

    With no method, it is the marginal likelihood where any response is not normal, Laplace's for censored data, and
    else FOCE-I.
    """
    censored = records.censoring.any()
    usual = Method.IMP if model.observation.kind is not ZERO else Method.LAPLACE if censored else Method.FOCEI
    asked = _chosen_method(model.method, method)
    chosen = asked or usual
    model = _without_idle(_specialised(_without_zero_effects(model), records), records)
    if model.observation.arguments and not chosen.interaction:
        raise InputError(f"{chosen.name} cannot fit counts, scores or events. Give --method imp, laplace or focei.")
    if chosen is Method.FO and (censored or model.observation.kind is not ZERO):
        raise InputError(
            "FO cannot fit censored data or a likelihood of your own. Give --method imp, laplace or focei."
        )
    model = _with_switches(_with_occasions(_from_time_zero(model, records), records), records)
    return Problem(model, records, chosen, method_asked=asked is not None)


def _chosen_method(own: Method | None, asked: Method | MethodName | None) -> Method | None:
    """To name the model's own method changes nothing, so a stream's LAPLACIAN stays without INTERACTION."""
    if asked is not None and own != asked:
        return Method.named(asked)
    return own


def _without_zero_effects(model: Model) -> Model:
    """An effect whose variance is fixed at zero is zero."""
    kept = [block for block in model.omega if block.start.any() or not block.fixed]
    order = sorted(i for block in kept for copy in block.effects for i in copy)
    blocks = [replace(block, effects=[[order.index(i) for i in copy] for copy in block.effects]) for block in kept]
    renumbered = {eta(i): eta(order.index(i)) if i in order else ZERO for i in range(len(model.effect_names))}
    return replace(model.replacing(renumbered), omega=blocks, effect_names=[model.effect_names[i] for i in order])


def settled_tests(model: Model, records: Records, rows: np.ndarray) -> dict[Node, Node]:
    """The outcome of each test in the model's outputs that the data settle alike on all these rows."""
    outputs, known = model.outputs(), {}
    live = depending(outputs, is_model_value)
    for test in {node.args[0] for node in walk(outputs) if node.op == "if"} - live:
        values = np.unique(evaluate_by_row(test, records)[rows])
        if len(values) == 1 and np.isfinite(values[0]):
            known[test] = number(values[0])
    return known


def _specialised(model: Model, records: Records) -> Model:
    """Settle the choices that go the same way for every observation, such as which compartment is observed."""
    known = settled_tests(model, records, records.observed)
    mean, variance, kind, *rest = (substitute(node, known, build) for node in model.outputs())
    if model.observation.error_terms:
        terms = rest[len(model.traced) :] if earlier_in_group(records).any() else []
        model, rest = (
            replace(model, observation=replace(model.observation, error_terms=terms)),
            rest[: len(model.traced)],
        )
    traced, arguments = rest[: len(model.traced)], rest[len(model.traced) :] if kind is not ZERO else []
    observation = replace(model.observation, mean=mean, variance=variance, kind=kind, arguments=arguments)
    return replace(model, observation=observation, traced=traced)


def _from_time_zero(model: Model, records: Records) -> Model:
    """No hazard is summed before time 0, though doses may come earlier."""
    parts = list(model.compartments)
    for i in model.observation.sums:
        if records.time.min() < 0:
            parts[i] = replace(parts[i], slope=build("if", build(">", CLOCK, ZERO), parts[i].slope, ZERO))
    return replace(model, compartments=parts)


def _without_idle(model: Model, records: Records) -> Model:
    """A compartment that nothing reads, such as one that adds up an AUC, need not be solved, and takes no dose."""
    read = model.needed_compartments()
    parts = [
        part if i in read else replace(part, slope=ZERO, bioavailability=ZERO)
        for i, part in enumerate(model.compartments)
    ]
    named = np.abs(records.compartment_numbers(model)) if parts else np.zeros(0)
    if len(parts) > 1 and parts[-1].starts_off and len(parts) - 1 not in read and len(parts) not in named:
        parts.pop()
    return replace(model, compartments=parts)


def _with_occasions(model: Model, records: Records) -> Model:
    """Each effect with `per` becomes one for a subject's first occasion, one for its second, and so on."""
    names, blocks, choices = list(model.effect_names), [], {}
    for block in model.omega:
        copies = list(block.effects)
        if block.per is not None:
            keys = pd.MultiIndex.from_arrays([records.subject, records.labels(block.per)]).factorize()[0]
            occasion = records.derived[f"occasion of {block.per}"] = keys - keys[records.starts[records.subject]]
            refuse_oversized(replace(model, effect_names=[*names, *[""] * (occasion.max() * len(copies[0]))]))
            for k in range(1, occasion.max() + 1):
                copies.append(range(len(names), len(names) + len(copies[0])))
                names += [f"{model.effect_names[i]}[{k + 1}]" for i in copies[0]]
            for position, i in enumerate(copies[0]):
                names[i] += "[1]"
                tests = (build("==", name(f"occasion of {block.per}"), number(k)) for k in range(len(copies)))
                choices[eta(i)] = total(build("*", test, eta(c[position])) for test, c in zip(tests, copies))
        blocks.append(replace(block, effects=copies))
    return replace(model.replacing(choices), omega=blocks, effect_names=names)


def _with_switches(model: Model, records: Records) -> Model:
    """A negative CMT empties a compartment and holds it at zero, until a dose, an EVID 2 row or a reset turns it on."""
    parts = list(model.compartments)
    numbers = records.compartment_numbers(model) if parts else np.zeros(0)
    for i, part in enumerate(parts):
        if part.starts_off or (numbers == -i - 1).any():
            turned_on = (records.dosed & (records.compartment(model) == i)) | (records.event == 2) & (numbers == i + 1)
            fresh = np.where(records.first | records.resets, not part.starts_off, np.nan)
            after = pd.Series(np.where(numbers == -i - 1, 0, np.where(turned_on, 1, fresh))).ffill().to_numpy()
            records.derived[f"{part.name} is on"] = np.where(records.first, after, np.roll(after, 1))
            parts[i] = replace(part, slope=build("*", name(f"{part.name} is on"), part.slope))
    return replace(model, compartments=parts)
