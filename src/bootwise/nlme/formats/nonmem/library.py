"""$SUBROUTINES and $MODEL: PREDPP's library of models, as compartments."""

import re
from collections.abc import Container, Mapping
from dataclasses import dataclass, field
from typing import Any

from bootwise.core.errors import InputError
from bootwise.expressions.algebra import build, total
from bootwise.expressions.nodes import ONE, ZERO, Node, leaves, name, number, substitute
from bootwise.expressions.parser import parse
from bootwise.nlme.formats.nonmem.code import INITIALISING, Code
from bootwise.nlme.formats.nonmem.stream import Record, RecordOption, Stream, abbreviated
from bootwise.nlme.model.definition import Compartment, amount
from bootwise.nlme.model.limits import MAX_COMPARTMENTS

OBSERVING = build("==", name("EVID"), ZERO)
_PERIPHERALS = {1: 0, 2: 0, 10: 0, 3: 1, 4: 1, 11: 2, 12: 2}
_ORAL, _GENERAL_LINEAR, _DIFFERENTIAL = (2, 4, 12), (5, 7), (6, 8, 9, 13, 14, 15)
_TOLERANCE = re.compile(r"(?i)\b(?:TOL|NRD(?:\s*\(\s*[1-9][0-9]*\s*\))?)\s*=?\s*([0-9]{1,2})\b")
_SUM, _PAIRS = "(ALPHA + BETA + GAMMA)", "(ALPHA * BETA + ALPHA * GAMMA + BETA * GAMMA)"
_TRANSLATIONS = {
    (0, 1): {"out": "K"},
    (0, 2): {"out": "CL / V"},
    (1, 1): {"out": "K", "to1": "K{c}{p}", "from1": "K{p}{c}"},
    (1, 3): {"out": "CL / V", "to1": "Q / V", "from1": "Q / (VSS - V)"},
    (1, 4): {"out": "CL / V{c}", "to1": "Q / V{c}", "from1": "Q / V{p}"},
    (1, 5): {
        "from1": "(AOB * BETA + ALPHA) / (AOB + 1)",
        "out": "ALPHA * BETA / from1",
        "to1": "ALPHA + BETA - from1 - out",
    },
    (1, 6): {"from1": "K{p}{c}", "out": "ALPHA * BETA / from1", "to1": "ALPHA + BETA - from1 - out"},
    (2, 1): {"out": "K", "to1": "K{c}{p}", "from1": "K{p}{c}", "to2": "K{c}{r}", "from2": "K{r}{c}"},
    (2, 4): {
        "out": "CL / V{c}",
        "to1": "Q{p} / V{c}",
        "from1": "Q{p} / V{p}",
        "to2": "Q{r} / V{c}",
        "from2": "Q{r} / V{r}",
    },
    (2, 6): {
        "from1": "K{p}{c}",
        "from2": "K{r}{c}",
        "out": "ALPHA * BETA * GAMMA / (from1 * from2)",
        "to2": f"({_PAIRS} + from2 * from2 - from2 * {_SUM} - out * from1) / (from1 - from2)",
        "to1": f"{_SUM} - out - to2 - from1 - from2",
    },
}
"""By the number of peripheral compartments and the TRANS: the rate constants. c, p and r are compartments' numbers."""


def refuse_subroutine(option: RecordOption) -> None:
    """Refuse an option of $SUBROUTINES, unless it only says how precisely NONMEM is to compute."""
    precision = option.means("SUBROUTINES") and (option.value or "D").upper() in ("D", "DP", "DOUBLE")
    if not precision and not re.fullmatch(r"(SS)?A?TOLC?[0-9]*|SS[0-9]*|DP?|DOUBLE|[0-9]+", option.key):
        raise option.refuse("SUBROUTINES", "Write a subroutine of your own as abbreviated code.")


@dataclass
class Library:
    place: str
    advan: int = 0
    trans: int = 1
    names: list[str] = field(default_factory=list)
    dosed: int = 0
    observed: int = 0
    off: set[int] = field(default_factory=set)
    digits: int | None = None
    """TOL: the fewest digits that NONMEM's solver is asked for, where it has equations to integrate."""

    @classmethod
    def read(cls, stream: Stream) -> "Library":
        record = stream.needed("SUBROUTINES")
        library = cls(record.place)
        for option in record.options():
            given = option.key if option.value is None else option.value.upper()
            word = option.key + given if given.isdigit() and option.key in ("ADVAN", "TRANS") else given
            if match := re.fullmatch(r"(ADVAN|TRANS?)([0-9]{1,2})", word):
                setattr(library, "advan" if match[1] == "ADVAN" else "trans", int(match[2]))
            else:
                refuse_subroutine(option)
        if library.advan in _PERIPHERALS:
            oral = library.advan in _ORAL
            peripherals = [f"PERIPH{i + 1}" for i in range(_PERIPHERALS[library.advan])]
            library.names, library.observed = (["DEPOT"] if oral else []) + ["CENTRAL", *peripherals], int(oral)
        elif library.advan in (*_GENERAL_LINEAR, *_DIFFERENTIAL):
            library._read_model(stream.needed("MODEL"))
        else:
            raise InputError(
                f"{record.place}: ADVAN{library.advan or ''} in $SUBROUTINES is not supported. Use ADVAN13 with $DES."
            )
        if library.differential or library.advan == 10:
            text = " ".join(line.code for line in [*record.lines, *stream.joined("TOL").lines])
            library.digits = min(map(int, _TOLERANCE.findall(text)), default=None)
        return library

    @property
    def differential(self) -> bool:
        return self.advan in _DIFFERENTIAL

    def compartments(self, code: Code, own: Mapping[str, Node]) -> list[Compartment]:
        """The last is the output compartment, which takes all that leaves the others, and starts switched off.

        `own` holds what $PK assigns: an R1 or F1 in $DES is a variable like any other.
        """
        count = len(self.names)
        derivatives = [code.variables.get(f"DADT({i + 1})", ZERO) for i in range(count)]
        slopes = derivatives if self.differential else self._slopes(code)
        fraction = next((own[key] for key in ("F0", "FO", f"F{count + 1}") if key in own), ONE)
        parts = []
        for i, (label, slope) in enumerate(zip(self.names, slopes), 1):
            keys = {"lag": f"ALAG{i}", "bioavailability": f"F{i}", "rate": f"R{i}", "duration": f"D{i}"}
            keys["initial"] = f"A_0({i})" if f"A_0({i})" in own else f"A_INITIAL({i})"
            given: dict[str, Any] = {part: own[key] for part, key in keys.items() if key in own}
            given["initial"] = substitute(given.get("initial", ZERO), {INITIALISING: ONE}, build)
            parts.append(Compartment(label, slope, **given, starts_off=i - 1 in self.off))
        return [*parts, Compartment("OUTPUT", build("*", build("neg", fraction), total(slopes)), starts_off=True)]

    def prediction(self, items: Container[str], own: Mapping[str, Node]) -> Node:
        """F: the scaled amount in the compartment that an observation's CMT names, or another record's PCMT."""
        count = len(self.names)
        scales = [own.get(f"S{i + 1}", ONE) for i in range(count + 1)]
        scales[self.observed], scales[count] = (
            own.get("SC", scales[self.observed]),
            own.get("S0", own.get("SO", scales[count])),
        )
        scaled = [build("/", amount(i), scale) for i, scale in enumerate(scales)]
        chosen = dict.fromkeys(("CMT", "PCMT"), scaled[self.observed])
        for item in filter(items.__contains__, chosen):
            for i, node in enumerate(scaled):
                chosen[item] = build("if", build("==", build("abs", name(item)), number(i + 1)), node, chosen[item])
        return build("if", OBSERVING, chosen["CMT"], chosen["PCMT"])

    def _slopes(self, code: Code) -> list[Node]:
        count = len(self.names)
        slopes = [ZERO] * (count + 1)
        for source, target, rate in self._general_rates(code) if self.advan in _GENERAL_LINEAR else self._rates(code):
            flow = build("*", rate, amount(source))
            slopes[source], slopes[target] = build("-", slopes[source], flow), build("+", slopes[target], flow)
        return slopes[:count]

    def _rates(self, code: Code) -> list[tuple[int, int, Node]]:
        central, peripherals = self.observed, _PERIPHERALS[self.advan]
        formulas = {"out": "VM / (KM + x)"} if self.advan == 10 else _TRANSLATIONS.get((peripherals, self.trans))
        if formulas is None:
            raise InputError(f"{self.place}: ADVAN{self.advan} has no TRANS{self.trans}. Choose another.")
        known = {name("x"): amount(0)}
        for key, formula in (formulas | ({"in": "KA"} if central else {})).items():
            node = parse(formula.format(c=central + 1, p=central + 2, r=central + 3))
            for needed in (used for used in leaves([node], "name") if used.isupper()):
                if needed not in code.variables and needed not in code.given:
                    raise InputError(
                        f"{self.place}: ADVAN{self.advan} TRANS{self.trans} needs {needed}. Assign it in $PK."
                    )
                known[name(needed)] = code.read(needed)
            known[name(key)] = substitute(node, known, build)
        rates = [(central, len(self.names), known[name("out")])] + ([(0, 1, known[name("in")])] if central else [])
        for i in range(1, peripherals + 1):
            rates += [(central, central + i, known[name(f"to{i}")]), (central + i, central, known[name(f"from{i}")])]
        return rates

    def _general_rates(self, code: Code) -> list[tuple[int, int, Node]]:
        count, rates = len(self.names), []
        for key, rate in code.variables.items():
            if match := re.fullmatch(r"K([0-9]{1,4})(?:T([0-9]{1,4}))?", key):
                splits = (
                    [(match[1], match[2])]
                    if match[2]
                    else [(match[1][:i], match[1][i:]) for i in range(1, len(match[1]))]
                )
                pairs = [
                    (int(a), int(b))
                    for a, b in splits
                    if 1 <= int(a) <= count and str(int(b)) == b and int(b) <= count + 1
                ]
                if len(pairs) > 1:
                    raise InputError(
                        f"{code.places[key]}: {key} could join two pairs of compartments. Write it as KiTj."
                    )
                rates += [(a - 1, (b or count + 1) - 1, rate) for a, b in pairs]
        return rates

    def _read_model(self, record: Record) -> None:
        attributes: list[set[str | None]] = []
        count, bare = 0, False
        for option in record.options():
            named, bare = bare and option.value is None and not option.means("COMPARTMENT"), False
            if named:
                self.names[-1] = option.key
            elif option.means("COMPARTMENT"):
                words = re.findall(r""""[^"]*"|'[^']*'|[^\s,()]+""", (option.value or "").upper())
                traits = [
                    abbreviated(w, ("DEFDOSE", "DEFOBSERVATION", "INITIALOFF", "NODOSE", "EQUILIBRIUM"), 4)
                    for w in words
                ]
                self.names.append(words[0].strip("\"'") if words and not traits[0] else f"COMP{len(self.names) + 1}")
                attributes.append(set(traits))
                bare = option.value is None
            elif option.means("NCOMPARTMENTS", "NCM", "NCOMPS") and re.fullmatch("[0-9]{1,3}", option.value or ""):
                count = int(str(option.value))
            elif not option.means("NPARAMETERS", "NPARAMS") and option.value != "0":
                raise option.refuse("MODEL", "Declare each compartment with COMP=(NAME).")
        self.names += [f"COMP{i + 1}" for i in range(len(self.names), count)]
        if not 1 <= len(self.names) < MAX_COMPARTMENTS or any("EQUILIBRIUM" in own for own in attributes):
            raise InputError(
                f"{record.place}: $MODEL needs 1 to {MAX_COMPARTMENTS - 1} compartments, none at EQUILIBRIUM."
            )
        having = {
            t: [i for i, own in enumerate(attributes) if t in own]
            for t in ("DEFDOSE", "DEFOBSERVATION", "INITIALOFF", "NODOSE")
        }
        called = {label: [i for i, other in enumerate(self.names) if other == label] for label in ("DEPOT", "CENTRAL")}
        dosable = [i for i in range(len(self.names)) if i not in having["NODOSE"]]
        self.dosed = [*having["DEFDOSE"], *called["DEPOT"], *dosable, 0][0]
        self.observed, self.off = [*having["DEFOBSERVATION"], *called["CENTRAL"], 0][0], set(having["INITIALOFF"])
