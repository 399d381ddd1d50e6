"""$PK, $DES and $ERROR: the order in which PREDPP calls them, and the records on which it does."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import reduce

from bootwise.core.errors import InputError
from bootwise.expressions.algebra import build, derivative, total
from bootwise.expressions.nodes import ONE, ZERO, Node, depending, leaves, name, number, substitute, walk
from bootwise.nlme.data.records import AT_FIRST
from bootwise.nlme.formats.nonmem.carried import KEPT, run_derivatives
from bootwise.nlme.formats.nonmem.code import INITIALISING, Code, numbered, unsupported
from bootwise.nlme.formats.nonmem.data import AS_WRITTEN
from bootwise.nlme.formats.nonmem.fortran import Statement
from bootwise.nlme.formats.nonmem.items import AT_NEW_TIME, CHANGES, NEW_TIME, Obstacle
from bootwise.nlme.formats.nonmem.library import OBSERVING, Library
from bootwise.nlme.formats.nonmem.observation import LIMITS, eps
from bootwise.nlme.formats.nonmem.reserved import ITEMS
from bootwise.nlme.model.definition import CLOCK, DOSING_PROPERTIES, Model, amount

AT_DOSES, ALWAYS, SOMETIMES, ONCE = -2, -1, 0, 1
"""The values of CALLFL. SOMETIMES is at new times for $PK, and at observations for $ERROR."""
_PHRASES = {"ONCE": ONCE, "OBS|NEW": SOMETIMES, "NON-?EVENT|ADDITIONAL|LAGGED": AT_DOSES, "EVERY": ALWAYS}
_FIRST = build("<", name("NEWIND"), number(2))
_DOSE_TIME = name("DOSTIM")
OF_THE_DOSE = [item for item in ITEMS if item not in ("ID", "TIME")]
_MODEL_TIMES = 30


@dataclass
class Predpp:
    library: Library
    code: Code
    blocks: Mapping[str, Sequence[Statement]]
    obstacles: list[Obstacle] = field(default_factory=list)
    repeats: bool = False
    """Whether each additional dose needs a record, at which $PK runs."""

    def run(self, model: Model) -> Model:
        code, library, count = self.code, self.library, len(self.library.names) + 1
        items = set(code.given)
        code.given |= {
            key: name(node.value + AS_WRITTEN) for key, node in code.given.items() if node.value in ("CMT", "PCMT")
        }
        code.given |= {item: name(item) for item in ("EVID", "MDV")} | {"A_0FLG": INITIALISING, "DOSTIM": _DOSE_TIME}
        code.given |= numbered("A", (Node("previous", value=f"A({i + 1}) ") for i in range(count)))
        code.given |= numbered("MPAST", (Node("past", value=i + 1) for i in range(_MODEL_TIMES)))
        code.run(self.blocks["PK"])
        calling, place = self._calling("PK")
        if calling in (SOMETIMES, ONCE):
            self._hold_parameters(calling)
        if calling == AT_DOSES:
            written = {name(item): name(item + AS_WRITTEN) for item in ("TIME", "ADDL", "SS")}
            for nodes in (code.variables, code.given):
                nodes |= {key: substitute(node, written) for key, node in nodes.items()}
        parameters = dict(code.variables)
        code.given |= numbered("A", map(amount, range(count)))
        code.variables |= {f"A({i + 1}) ": amount(i) for i in range(count)}
        if library.differential:
            code.given["T"] = CLOCK
            run_derivatives(code, self.blocks["DES"])
        model = replace(model, compartments=library.compartments(code, parameters), default_dose=library.dosed)
        code.given["F"] = library.prediction(items, parameters)
        code.variables.pop("F", None)
        self._run_error(build("==", _DOSE_TIME, ZERO) if calling == AT_DOSES else ONE)
        code.variables.setdefault("F", code.given["F"])
        needed = self._needed([*model.dynamics(), code.variables.get("Y", ZERO), code.variables["F_FLAG"]])
        used = [node for key, node in parameters.items() if node in needed and not key.startswith("A_0(")]
        if calling == AT_DOSES:
            self._check_doses(model, [*used, *({_DOSE_TIME} & set(walk(model.dynamics())))], place)
        replacements = self._model_times(model, parameters, used, needed)
        code.variables = {key: substitute(node, replacements, build) for key, node in code.variables.items()}
        return model.replacing(replacements)

    def _calling(self, block: str) -> tuple[int, str]:
        """CALLFL, as an assignment or as a phrase in brackets, and where it stands."""
        value, place = self.code.variables.pop("CALLFL", number(ALWAYS)), ""
        for s in self.blocks[block]:
            if s.target is name("CALLFL"):
                place = s.place
            for phrase in re.split("[;,]", s.text[1:-1]) if s.kind == "pseudo" else ():
                meanings = [meaning for words, meaning in _PHRASES.items() if re.search(rf"\b({words})", phrase)]
                meanings += map(int, re.findall(r"CALLFL\s*=\s*(-?[0-9])\b", phrase))
                if not meanings and "COMRES" not in phrase:
                    raise InputError(f"{s.place}: cannot read '{s.text[:40]}' in ${block}. Write it as CALLFL=n.")
                value, place = (number(meanings[0]), s.place) if meanings else (value, place)
        if value not in map(number, (ALWAYS, SOMETIMES, ONCE, *([AT_DOSES] if block == "PK" else []))):
            raise InputError(f"{place}: this CALLFL has no meaning in ${block}. Set it to -1, 0 or 1, outside any IF.")
        return int(value.value), place

    def _hold_parameters(self, calling: int) -> None:
        """Between calls a variable keeps its value. Where it can, it reads the last call's data, which is quicker."""
        code = self.code
        prefix, called = (AT_FIRST, _FIRST) if calling == ONCE else (AT_NEW_TIME, name(NEW_TIME))
        columns = {name(item): name(prefix + item) for item in leaves(code.variables.values(), "name")}
        columns[INITIALISING] = ONE if calling == ONCE else name(prefix + "A_0FLG")
        recursive = depending(code.variables.values(), lambda node: node.op in KEPT)
        later = {s.target for block in ("DES", "ERROR") for s in self.blocks.get(block, ())}
        for key, node in code.variables.items():
            if node in recursive or name(key) in later:
                code.variables[key] = build("if", called, node, Node("previous", value=key))
            else:
                code.variables[key] = substitute(node, columns, build)

    def _run_error(self, is_event: Node) -> None:
        code = self.code
        before, mark = dict(code.variables), len(code.reached)
        code.run(self.blocks["ERROR"])
        calling, place = self._calling("ERROR")
        called = OBSERVING if calling == SOMETIMES else is_event
        for key in code.assigned_since(mark):
            if key not in ("CALLFL", "Y", "F_FLAG", *LIMITS):
                kept = before.get(key, Node("previous", value=key))
                code.variables[key] = build("if", called, code.variables[key], kept)
        if calling == ONCE and "Y" in code.variables:
            code.variables["Y"] = _with_first_errors(code.variables["Y"], code.given["F"], place)

    def _needed(self, roots: list[Node]) -> set[Node]:
        """All that the roots rest on, in this record or an earlier one."""
        needed = set(walk(roots))
        while more := {self.code.variables.get(n.value, ZERO) for n in needed if n.op in KEPT} - needed:
            needed |= set(walk(more))
        return needed

    def _check_doses(self, model: Model, used: list[Node], place: str) -> None:
        """A call at a lagged or additional dose sees the next record's covariates, as the advance to it does anyway.

        It differs only for code that reads the dose's own items or DOSTIM, or that builds on its last call.
        """
        own = {name(item + ending) for item in OF_THE_DOSE for ending in ("", AS_WRITTEN)}
        self.repeats = any(node in own or node is _DOSE_TIME or node.op == "previous" for node in walk(used))
        if self.repeats:
            lagged = number(any(part.lag is not ZERO for part in model.compartments))
            delayed = build("or", build(">", name("ADDL"), ZERO), build("and", lagged, build(">", name("AMT"), ZERO)))
            message = (
                f"$PK would run again for this dose ({place}). Where $PK reads the dose's items, DOSTIM or its own "
                "last values, CALLFL=-2 is not supported with a lag, nor with ADDL beside clock times or TRANSLATE. "
                "Write the lag in $DES, or give each dose a row."
            )
            self.obstacles.append(Obstacle(delayed, message))

    def _model_times(
        self, model: Model, parameters: Mapping[str, Node], used: list[Node], needed: set[Node]
    ) -> dict[Node, Node]:
        """MPAST is a test on the clock, if its MTIME stays the same throughout a subject."""
        times = {int(key[6:-1]): node for key, node in parameters.items() if re.fullmatch(r"MTIME\([0-9]+\)", key)}
        dosing = [getattr(part, key) for part in model.compartments for key in DOSING_PROPERTIES]
        replacements = {}
        for i in range(1, _MODEL_TIMES + 1):
            past, time, place = Node("past", value=i), times.get(i, ZERO), self.code.places.get(f"MPAST({i})", "")
            replacements[past] = build("or", build(">", CLOCK, time), build("<=", time, ZERO))
            if i not in times or any(node.op in (*KEPT, "past") for node in walk([time])) or past in walk(dosing):
                replacements[past] = unsupported(place, f"MPAST({i}), for a dose or with no fixed MTIME({i}),")
            elif past in needed:
                moves = [name(CHANGES + item) for item in leaves([time], "name")]
                message = (
                    f"MPAST ({place}) is not supported with SS, or where MTIME changes. Write a test on T in $DES."
                )
                self.obstacles.append(Obstacle(reduce(lambda a, b: Node("or", a, b), moves, name("SS")), message))
        if times and any(node.op == "previous" for node in walk(used)):
            raise InputError(
                f"{self.code.places[f'MTIME({min(times)})']}: MTIME is not supported where $PK builds on its last "
                "call. Add a row with EVID 2 at that time instead."
            )
        return replacements


def _with_first_errors(y: Node, prediction: Node, place: str) -> Node:
    """Where $ERROR runs once, Y is F, and each EPS keeps the weight that it had on the first record."""
    zeros = {eps(i): ZERO for i in leaves([y], "eps")}
    weights = {error: substitute(derivative(y, error), zeros, build) for error in zeros}
    if substitute(y, zeros, build) is not prediction or any(n.op in ("amount", *KEPT) for n in walk(weights.values())):
        raise InputError(f"{place}: CALLFL=1 in $ERROR is supported only where Y is F plus an error. Remove it.")
    firsts = {name(item): name(AT_FIRST + item) for item in leaves(weights.values(), "name")}
    return build("+", prediction, total(build("*", substitute(w, firsts), error) for error, w in weights.items()))
