"""A commented model file to begin from."""

from dataclasses import dataclass, field

from bootwise.core.errors import InputError

Starts = dict[str, tuple[float, str]]
"""Each parameter's starting value and unit."""
_NORMAL = "DV ~ normal(conc, sqrt(add_sd^2 + (prop_sd * conc)^2))"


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
        draft, volume = _Draft(), "v" if self.compartments == 1 else "v1"
        self._add_kinetics(draft, volume)
        second = "response" if self.turnover else "event" if self.event else ""
        draft.equations += [
            "",
            "# Residual error, additive and proportional.",
            _NORMAL + (" if DVID == 1" if second else ""),
        ]
        if second:
            (_add_turnover if self.turnover else _add_event)(draft)
        columns = f"AMT, DV and DVID (1 concentration, 2 {second})" if second else "AMT and DV"
        method = 'method = "imp"     # the marginal likelihood, or laplace'
        starts = {f"tv{name}": given for name, given in (draft.varying | draft.typical).items()}
        starts |= {"add_sd": (0.1, "mg/L"), "prop_sd": (0.2, "")} | draft.others
        lines = [
            f"title = {title}",
            f'data = "data.csv"  # relative to this file, with the columns ID, TIME, {columns}',
            method if self.event else 'method = "focei"   # or fo, foce, laplace, imp',
            f'# correlated = [["eta_{"vmax" if self.saturable else "cl"}", "eta_{volume}"]]',
            "",
            'model = """',
            "# Individual parameters. Any column of the data can appear, as in tvcl * (WT / 70)^0.75 * exp(eta_cl).",
            *(f"{name} = tv{name} * exp(eta_{name})" for name in draft.varying),
            *(f"{name} = tv{name}" for name in draft.typical),
            *draft.equations,
            '"""',
            "",
            "[parameters]  # Change the starts and units to suit your drug. Also: upper, and fixed = true.",
            *(_parameter(name, *given) for name, given in starts.items()),
            *draft.entries,
            "",
            "[random]  # Starting variances between subjects. 0.1 is a CV of about 30%.",
            *(f"eta_{name} = 0.1" for name in draft.varying),
            "",
            "[units]  # Of columns and variables, for the axes of figures.",
            'TIME = "h"',
            'conc = "mg/L"' if second else 'DV = "mg/L"',
        ]
        return "\n".join(lines) + "\n"

    def _add_kinetics(self, draft: "_Draft", volume: str) -> None:
        oral, tissues = self.oral or self.transit, range(2, self.compartments + 1)
        draft.varying |= {"mtt": (1.5, "h")} if self.transit else {}
        draft.varying |= {"ka": (1, "1/h")} if oral else {}
        draft.varying |= {"vmax": (50, "mg/h")} if self.saturable else {"cl": (5, "L/h")}
        draft.varying |= {volume: (30, "L")}
        draft.typical |= {"n": (4, "")} if self.transit else {}
        draft.typical |= {"km": (5, "mg/L")} if self.saturable else {}
        for i in tissues:
            draft.typical |= {f"q{i}": (round(30 / 3 ** (i - 1), 1), "L/h"), f"v{i}": (20 * i, "L")}
        lines = draft.equations
        lines += ["", "# Amounts. Doses go to the first compartment, unless a CMT column says otherwise."]
        if self.tmdd:
            draft.varying |= {"r0": (1, "mg/L")}
            draft.typical |= {"kss": (0.2, "mg/L"), "kint": (0.05, "1/h"), "kdeg": (0.2, "1/h")}
            lines += [
                "# Target-mediated disposition, with binding at quasi-steady state. central holds free",
                "# and bound drug, and target is the concentration of free and bound target, in the drug's units.",
                f"excess = central / {volume} - target - kss",
                f"conc = (excess + sqrt(excess^2 + 4 * kss * central / {volume})) / 2  # free drug",
                "bound = target * conc / (kss + conc)",
            ]
        else:
            lines += [f"conc = central / {volume}"]
        lines += [f"to{i} = q{i} * (conc - tissue{i} / v{i})" for i in tissues]
        if self.transit:
            lines += [
                "# Each dose reaches the depot through n transit compartments, in a mean time of mtt (Savic 2007)."
            ]
        if oral:
            lines += [f"d/dt(depot) = {'transit(depot, mtt, n) - ' if self.transit else '-'}ka * depot"]
        losses = ["vmax * conc / (km + conc)" if self.saturable else "cl * conc", *(f"to{i}" for i in tissues)]
        if self.tmdd:
            losses.append(f"kint * bound * {volume}")
        lines += [f"d/dt(central) = {'ka * depot - ' if oral else '-'}{' - '.join(losses)}"]
        lines += [f"d/dt(tissue{i}) = to{i}" for i in tissues]
        if self.tmdd:
            lines += ["d/dt(target) = kdeg * (r0 - target) - (kint - kdeg) * bound", "initial(target) = r0"]


@dataclass
class _Draft:
    varying: Starts = field(default_factory=dict)
    typical: Starts = field(default_factory=dict)
    """These two are the individual parameters, with and without a random effect."""
    others: Starts = field(default_factory=dict)
    entries: list[str] = field(default_factory=list)
    """Further parameters, as their lines."""
    equations: list[str] = field(default_factory=list)


def _add_turnover(draft: _Draft) -> None:
    draft.varying |= {"baseline": (100, "")}
    draft.typical |= {"kout": (0.2, "1/h"), "ic50": (1, "mg/L")}
    draft.others |= {"response_sd": (5, "")}
    draft.entries += ["imax = { start = 0.8, lower = 0, upper = 1 }"]
    draft.equations += [
        "",
        "# Turnover, in which the drug inhibits production. To inhibit the loss, move the factor to kout * response.",
        "# To stimulate either, write 1 + emax * conc / (ec50 + conc).",
        "effect = 1 - imax * conc / (ic50 + conc)",
        "d/dt(response) = kout * baseline * effect - kout * response",
        "initial(response) = baseline",
        "DV ~ normal(response, response_sd) if DVID == 2",
    ]


def _add_event(draft: _Draft) -> None:
    draft.others |= {"base_hazard": (0.02, "1/h")}
    draft.entries += ['slope = { start = 0.2, unit = "L/mg" }']
    draft.equations += [
        "",
        "# Events. DV is 1 at the time of an event, and 0 where follow-up ends without one. Events may repeat.",
        "# For a Weibull hazard, multiply by shape * (base_hazard * TIME)^(shape - 1).",
        "hazard = base_hazard * exp(slope * conc)",
        "DV ~ event(hazard) if DVID == 2",
    ]


def _parameter(name: str, start: float, unit: str) -> str:
    return f"{name} = {{ start = {start}, lower = 0" + (f', unit = "{unit}"' if unit else "") + " }"
