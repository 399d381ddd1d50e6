"""A commented model file to begin from."""

from dataclasses import dataclass, replace

from bootwise.core.errors import InputError
from bootwise.nlme.formats.spec_text import model_file_of
from bootwise.nlme.model.definition import Parameter
from bootwise.nlme.model.spec import Definition, MassFlow, Response, Spec, individual
from bootwise.nlme.model.structure import USUAL_VARIANCE, Structure

_STARTS = {"mtt": (1.5, "h"), "n": (4, ""), "ka": (1, "1/h"), "vmax": (50, "mg/h"), "km": (5, "mg/L"), "cl": (5, "L/h")}
_STARTS |= {"v": (30, "L"), "add_sd": (0.1, "mg/L"), "prop_sd": (0.2, "")}
_STARTS |= {f"q{k}": (round(30 / 3 ** (k - 1), 1), "L/h") for k in (2, 3, 4)}
_STARTS |= {f"v{k}": (20 * k, "L") for k in (2, 3, 4)}
_ADVICE = {
    "model": "Individual parameters. Any column of the data can appear, as in tvcl * (WT / 70)^0.75 * exp(eta_cl).",
    "d/dt": "Amounts. Doses go to the first compartment, unless a CMT column says otherwise.",
    "parameters": "Change the starts and units to suit your drug. Also: upper, and fixed = true.",
    "random": "Starting variances between subjects. 0.1 is a CV of about 30%.",
}
_TRANSIT = "\nEach dose reaches the depot through n transit compartments, in a mean time of mtt (Savic 2007)."


@dataclass(frozen=True)
class Starter:
    """A PK model, and what is added to it."""

    compartments: int = 1
    oral: bool = False
    saturable: bool = False
    transit: bool = False
    tmdd: bool = False
    turnover: bool = False
    event: bool = False

    def text(self, title: str) -> str:
        """`title` is a quoted TOML string."""
        if self.turnover and self.event:
            raise InputError("A starter has one response besides the concentration. Give --turnover or --event.")
        volume, second = "v" if self.compartments == 1 else "v1", "response" if self.turnover else "event"
        spec, columns, measured = self._kinetics(volume), "AMT and DV", "DV"
        if self.turnover or self.event:
            spec = replace(spec, responses=(spec.responses[0]._replace(test="DVID == 1"),))
            spec += _TURNOVER if self.turnover else _EVENT
            columns, measured = f"AMT, DV and DVID (1 concentration, 2 {second})", "conc"
        method = 'method = "imp"     # the marginal likelihood, or laplace'
        head = [
            f"title = {title}",
            f'data = "data.csv"  # relative to this file, with the columns ID, TIME, {columns}',
            method if self.event else 'method = "focei"   # or fo, foce, laplace, imp',
            f'# correlated = [["eta_{"vmax" if self.saturable else "cl"}", "eta_{volume}"]]',
        ]
        advice = _ADVICE | ({"d/dt": _ADVICE["d/dt"] + _TRANSIT} if self.transit else {})
        units = f'[units]  # Of columns and variables, for the axes of figures.\nTIME = "h"\n{measured} = "mg/L"\n'
        return f"{model_file_of(spec, head, advice)}\n{units}"

    def _kinetics(self, volume: str) -> Spec:
        structure = Structure().edited(
            compartments=self.compartments,
            absorption="transit" if self.transit else "first-order" if self.oral else None,
            elimination="saturable" if self.saturable else "linear",
            random=("mtt", "ka", "vmax" if self.saturable else "cl", "v"),
        )
        starts = {name: start for name, (start, _) in _STARTS.items()}
        spec = structure.spec(starts, {name: unit for name, (_, unit) in _STARTS.items() if unit}, volume)
        spec = replace(
            spec, responses=(spec.responses[0]._replace(comment="Residual error, additive and proportional."),)
        )
        return _with_target(spec, volume) if self.tmdd else spec


def _with_target(spec: Spec, volume: str) -> Spec:
    """Only the free drug is cleared and distributed, so `conc` becomes that."""
    comment = (
        "Target-mediated disposition, with binding at quasi-steady state. central holds free\n"
        "and bound drug, and target is the concentration of free and bound target, in the drug's units."
    )
    spec = replace(spec, statements=tuple(each for each in spec.statements if each.target != "conc"))
    spec += individual("r0", 1, "mg/L", USUAL_VARIANCE) + individual("kss", 0.2, "mg/L")
    spec += individual("kint", 0.05, "1/h") + individual("kdeg", 0.2, "1/h")
    return spec + Spec(
        statements=(
            Definition("excess", f"central / {volume} - target - kss", comment),
            Definition("conc", f"(excess + sqrt(excess^2 + 4 * kss * central / {volume})) / 2", "Free drug"),
            Definition("bound", "target * conc / (kss + conc)"),
        ),
        compartments=("target",),
        flows=(
            MassFlow("central", None, f"kint * bound * {volume}"),
            MassFlow(None, "target", "kdeg * (r0 - target)"),
            MassFlow("target", None, "(kint - kdeg) * bound"),
        ),
        properties=(Definition("initial(target)", "r0"),),
    )


_TURNOVER = individual("baseline", 100, None, USUAL_VARIANCE) + individual("kout", 0.2, "1/h")
_TURNOVER += individual("ic50", 1, "mg/L") + Spec(
    parameters=(Parameter("response_sd", 5, 0), Parameter("imax", 0.8, 0, 1)),
    statements=(
        Definition(
            "effect",
            "1 - imax * conc / (ic50 + conc)",
            "Turnover, in which the drug inhibits production. To inhibit the loss, move the factor to kout * response."
            "\nTo stimulate either, write 1 + emax * conc / (ec50 + conc).",
        ),
    ),
    compartments=("response",),
    flows=(MassFlow(None, "response", "kout * baseline * effect"), MassFlow("response", None, "kout * response")),
    properties=(Definition("initial(response)", "baseline"),),
    responses=(Response("normal(response, response_sd)", "DVID == 2"),),
)
_EVENT = Spec(
    parameters=(Parameter("base_hazard", 0.02, 0, unit="1/h"), Parameter("slope", 0.2, unit="L/mg")),
    statements=(
        Definition(
            "hazard",
            "base_hazard * exp(slope * conc)",
            "For a Weibull hazard, multiply by shape * (base_hazard * TIME)^(shape - 1).",
        ),
    ),
    responses=(
        Response(
            "event(hazard)",
            "DVID == 2",
            "Events. DV is 1 at the time of an event, and 0 where follow-up ends without one. Events may repeat.",
        ),
    ),
)
