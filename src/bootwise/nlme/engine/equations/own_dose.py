"""What a model file's dosing properties read of the dose itself, which may enter long after its record."""

from dataclasses import dataclass, replace

import numpy as np

from bootwise.expressions.evaluation import evaluate_by_row
from bootwise.expressions.nodes import Node, depending, frontier, is_model_value, leaves, substitute
from bootwise.nlme.data.doses import describes_dose
from bootwise.nlme.data.records import Records
from bootwise.nlme.engine.equations.dose_inputs import DoseInputs

OWN_DOSE = "own dose"
"""The kind of leaf for those values."""
_AT_ENTRY = ("bioavailability", "rate", "duration")


@dataclass(frozen=True)
class OwnDose:
    doses: DoseInputs
    """With a leaf in place of each such value."""
    inputs: list[Node]
    values: np.ndarray
    """By record and leaf."""

    @classmethod
    def of(cls, doses: DoseInputs, records: Records) -> "OwnDose":
        """A control stream has none, since NONMEM reads everything from the next record."""
        parts = doses.model.compartments
        roots = [*(getattr(part, key) for part in parts for key in _AT_ENTRY), *doses.shapes]
        own = [used for used in leaves(roots, "name") if not records.dialect.nonmem and describes_dose(records, used)]
        others = depending(roots, lambda node: is_model_value(node) or node.op == "name" and node.value not in own)
        known = {node: Node(OWN_DOSE, value=k) for k, node in enumerate(frontier(roots, others) if own else ())}
        values = np.zeros((len(records.table), len(known)))
        for k, node in enumerate(known):
            values[:, k] = evaluate_by_row(node, records)
        parts = [replace(part, **{key: substitute(getattr(part, key), known) for key in _AT_ENTRY}) for part in parts]  # type: ignore[arg-type]
        shapes = [substitute(shape, known) for shape in doses.shapes]
        doses = replace(doses, model=replace(doses.model, compartments=parts), shapes=shapes)
        return cls(doses, list(known.values()), values)
