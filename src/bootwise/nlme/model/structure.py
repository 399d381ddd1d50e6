"""The features of a compartmental PK model, the edits that lead from one model to another, and each one's `Spec`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

from bootwise.nlme.model.definition import Parameter
from bootwise.nlme.model.spec import Definition, MassFlow, Response, Spec, individual

Absorption = Literal["first-order", "zero-order", "sequential", "transit"]
Elimination = Literal["linear", "saturable", "both"]
Error = Literal["additive", "proportional", "combined", "lognormal"]
MAX_COMPARTMENTS = 4

_ABSORBED_BY = {
    None: (),
    "first-order": ("ka",),
    "zero-order": ("dur",),
    "sequential": ("ka", "dur"),
    "transit": ("ka", "mtt", "n"),
}
_ELIMINATED_BY = {"linear": ("cl",), "saturable": ("vmax", "km"), "both": ("cl", "vmax", "km")}
_ERRORS = {
    "additive": (("add_sd",), "normal(conc, add_sd)"),
    "proportional": (("prop_sd",), "normal(conc, prop_sd * conc)"),
    "combined": (("add_sd", "prop_sd"), "normal(conc, sqrt(add_sd^2 + (prop_sd * conc)^2))"),
    "lognormal": (("log_sd",), "lognormal(conc, log_sd)"),
}
_LIKE = (("cl", "vmax"), ("mtt", "dur", "tlag"), ("ka", "dur"))
"""Quantities that play one part. One that an edit brings in takes the variability and covariates of one that goes."""
USUAL_VARIANCE = 0.1


@dataclass(frozen=True)
class Structure:
    """Make one with `Structure().edited(...)`, which keeps its parts in one order, so that equal models are equal."""

    compartments: int = 1
    absorption: Absorption | None = None
    """None for doses that go straight into the central compartment."""
    lag: bool = False
    elimination: Elimination = "linear"
    error: Error = "combined"
    random: tuple[str, ...] = ()
    """The quantities that vary between subjects."""
    correlated: tuple[tuple[str, ...], ...] = ()
    covariates: tuple[tuple[str, str], ...] = ()
    """Each quantity with a column that acts on it."""

    @property
    def quantities(self) -> tuple[str, ...]:
        tissues = (f"{letter}{k}" for k in self.tissues for letter in "qv")
        delay = ("tlag",) if self.lag else ()
        return (*_ELIMINATED_BY[self.elimination], "v", *tissues, *_ABSORBED_BY[self.absorption], *delay)

    @property
    def tissues(self) -> range:
        return range(2, self.compartments + 1)

    @property
    def errors(self) -> tuple[str, ...]:
        return _ERRORS[self.error][0]

    @property
    def infused(self) -> bool:
        """Whether doses enter over a time that the model gives, for which the data must have a RATE of -2."""
        return "dur" in self.quantities

    def edited(self, **changes: Any) -> "Structure":
        """With other features. What belonged to a quantity that goes passes to its heir, or goes too."""
        other = replace(self, **changes)
        return other.renamed(self.heirs(other))

    def heirs(self, other: "Structure") -> dict[str, str]:
        """For each quantity that another model lacks, a new one of that model's which takes its part."""
        found: dict[str, str] = {}
        for alike in _LIKE:
            gone = [q for q in alike if q in self.quantities and q not in (*other.quantities, *found)]
            new = [q for q in alike if q in other.quantities and q not in (*self.quantities, *found.values())]
            found |= zip(gone, new)
        return found

    def renamed(self, names: Mapping[str, str | None]) -> "Structure":
        """With the variability and covariates of some quantities moved to others, or to none."""

        def moved(quantities: Sequence[str]) -> tuple[str, ...]:
            return tuple(q for q in self.quantities if q in [names.get(old, old) for old in quantities])

        random = moved(self.random)
        blocks = [tuple(q for q in moved(block) if q in random) for block in self.correlated]
        correlated = sorted((block for block in blocks if len(block) > 1), key=lambda block: random.index(block[0]))
        relations = {(q, column) for old, column in self.covariates for q in moved([old])}
        covariates = sorted(relations, key=lambda pair: (self.quantities.index(pair[0]), pair[1]))
        return replace(self, random=random, correlated=tuple(correlated), covariates=tuple(covariates))

    def with_tissues(self, kept: Sequence[int]) -> tuple["Structure", dict[str, str | None]]:
        """With just these peripheral compartments, numbered in this order, and what each of their quantities became."""
        names: dict[str, str | None] = {f"{letter}{k}": None for k in self.tissues for letter in "qv"}
        names |= {f"{letter}{old}": f"{letter}{new}" for new, old in enumerate(kept, 2) for letter in "qv"}
        return replace(self, compartments=len(kept) + 1).renamed(names), names

    def spec(self, starts: Mapping[str, float], units: Mapping[str, str] | None = None, volume: str = "v") -> Spec:
        """`starts` and `units` are by the names of the quantities and the errors. `volume` is the name for v."""
        spec, units = Spec(), units or {}
        for q in self.quantities:
            variance = USUAL_VARIANCE if q in self.random else None
            spec += individual(volume if q == "v" else q, starts[q], units.get(q), variance)
        return spec + Spec(
            parameters=tuple(Parameter(name, starts[name], 0, unit=units.get(name)) for name in self.errors),
            correlated=tuple(tuple(f"eta_{volume if q == 'v' else q}" for q in block) for block in self.correlated),
            statements=(Definition("conc", f"central / {volume}"),),
            compartments=(*self._depot, "central", *(f"tissue{k}" for k in self.tissues)),
            flows=self._flows(),
            properties=self._properties(),
            responses=(Response(_ERRORS[self.error][1]),),
        )

    @property
    def _depot(self) -> tuple[str, ...]:
        return ("depot",) if "ka" in self.quantities else ()

    def _flows(self) -> tuple[MassFlow, ...]:
        by_quantity = {
            "mtt": MassFlow(None, "depot", "transit(depot, mtt, n)"),
            "ka": MassFlow("depot", "central", "ka * depot"),
            "cl": MassFlow("central", None, "cl * conc"),
            "vmax": MassFlow("central", None, "vmax * conc / (km + conc)"),
        }
        for k in self.tissues:
            by_quantity[f"q{k}"] = MassFlow("central", f"tissue{k}", f"q{k} * conc")
            by_quantity[f"v{k}"] = MassFlow(f"tissue{k}", "central", f"q{k} / v{k} * tissue{k}")
        return tuple(flow for q, flow in by_quantity.items() if q in self.quantities)

    def _properties(self) -> tuple[Definition, ...]:
        dosed = (*self._depot, "central")[0]
        timings = {"tlag": "lag", "dur": "duration"}
        return tuple(Definition(f"{kind}({dosed})", q) for q, kind in timings.items() if q in self.quantities)
