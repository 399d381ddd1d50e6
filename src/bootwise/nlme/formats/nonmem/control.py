"""A control stream as a model, with what it says of the data and the estimation."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from bootwise.core.errors import InputError
from bootwise.core.notes import Note
from bootwise.expressions.algebra import build
from bootwise.expressions.evaluation import evaluate_by_row
from bootwise.expressions.nodes import ONE, ZERO, Node, depending, leaves, name, number, substitute, walk
from bootwise.nlme.data.records import AT_FIRST, ITEMS, LEVEL_TWO, Dialect, Records, without_mdv_100
from bootwise.nlme.formats.nonmem.abbreviations import Abbreviations
from bootwise.nlme.formats.nonmem.carried import (
    KEPT,
    ignored_rows,
    initial_values,
    own_items,
    refuse_unfollowed,
    resolve,
)
from bootwise.nlme.formats.nonmem.code import EXITED, Code, numbered
from bootwise.nlme.formats.nonmem.data import DataRules
from bootwise.nlme.formats.nonmem.estimation import Estimation
from bootwise.nlme.formats.nonmem.fortran import Statement, statements
from bootwise.nlme.formats.nonmem.items import COUNTERS, Obstacle, borrowed, late_doses, supply, with_repeats
from bootwise.nlme.formats.nonmem.library import Library, refuse_subroutine
from bootwise.nlme.formats.nonmem.observation import LIMITS, covariance, eps, is_random, limited, linearised
from bootwise.nlme.formats.nonmem.predpp import OF_THE_DOSE, Predpp
from bootwise.nlme.formats.nonmem.priors import OwnValues, read_priors
from bootwise.nlme.formats.nonmem.stream import Stream
from bootwise.nlme.formats.nonmem.tables import Tabled
from bootwise.nlme.model.definition import SUBPOPULATION, Matrix, Model, Observation, eta, theta
from bootwise.nlme.model.limits import MAX_SUBPOPULATIONS
from bootwise.nlme.model.methods import Method
from bootwise.tables.files import InputFile
from bootwise.tables.selection import Selection

_LOOSE = 4
"""At this TOL or under, the error of NONMEM's solver can show in its objective."""
_WHILE_FITTING = {"ICALL": number(2), "NPDE_MODE": ZERO, "COMACT": ZERO, "PRED_IGNORE_DATA_TEST": ZERO, "IPROB": ONE}
_LIKELIEST = Node("trunc", SUBPOPULATION)
"""MIXEST. Tables are computed in each subject's likeliest subpopulation, so there it is MIXNUM."""


@dataclass(frozen=True)
class ControlStream:
    model: Model
    data: DataRules
    estimation: Estimation
    matrix: Matrix
    ignored: Node
    """PRED_IGNORE_DATA, as a test on a row."""
    obstacles: Sequence[Obstacle]
    repeats: bool
    """Whether $PK must run at additional doses."""
    carried: Mapping[str, str]
    """Where each of the model's carried variables first appears."""
    tabled: Tabled
    replacements: dict[str, str]
    """The abbreviations that its code may use."""
    digits: int | None
    """Its TOL."""

    @classmethod
    def read(cls, file: InputFile) -> "ControlStream":
        stream = Stream.read(file)
        data, estimation = DataRules.read(stream), Estimation.read(stream)
        chosen = [(o.value or "").upper() for o in stream.joined("COVARIANCE").options() if o.means("MATRIX")]
        matrix: Matrix = "R" if "R" in chosen else "S" if "S" in chosen else "sandwich"

        abbreviations, model = Abbreviations.read(stream), _declared(stream, estimation, file.path.stem)
        library = None if stream.all("PRED") else Library.read(stream)
        shares = read_shares(stream, _given(model, data), abbreviations.replacements)
        model, given = replace(model, mixture=shares), {**_given(model, data), **mixture_names(shares)}
        code = Code(given, library is not None, abbreviations.protect, abbreviations.integers)
        blocks, obstacles, repeats = _blocks(stream, library, abbreviations.replacements), [], False
        code.variables |= {"F_FLAG": ZERO, **LIMITS}
        if library is None:
            code.run(blocks["PRED"])
        else:
            predpp = Predpp(library, code, blocks)
            model, obstacles, repeats = predpp.run(model), predpp.obstacles, predpp.repeats
        refuse_unfollowed(code, own_items(data.items))
        if "Y" not in code.variables:
            raise InputError(f"{stream.source} never assigns Y. Assign it in $ERROR or $PRED.")
        early = [blocks[key] for key in ("INFN", "PRED", "PK", "ERROR") if key in blocks]
        initial = initial_values(code, early, data.items)
        tabled = Tabled(stream, code, model, early, initial, data.items, abbreviations.replacements)
        model, carried = _observed(model, code, estimation, initial, LEVEL_TWO in data.items)
        refuse_likeliest(model, stream)
        has_effects = any(block.start.any() or not block.fixed for block in model.omega)
        if model.method is Method.FO and model.observation.kind is not ZERO and not has_effects:
            # With no random effect there is nothing to approximate, and every method gives the likelihood itself.
            model = replace(model, method=Method.LAPLACE)
        elif not estimation.method.conditional and estimation.interaction and is_random(model.observation.variance):
            estimation.foreign = estimation.foreign or replace(estimation.interaction, key="METHOD=0 INTERACTION")
        ignored, replacements = ignored_rows(code, early), abbreviations.replacements
        digits = library.digits if library else None
        return cls(model, data, estimation, matrix, ignored, obstacles, repeats, carried, tabled, replacements, digits)

    @property
    def dialect(self) -> Dialect:
        return Dialect(True, bool(self.model.compartments), self.data.divisors)

    @property
    def expressions(self) -> list[Node]:
        """All that may be computed from the records."""
        return [*self.model.roots(), *self.model.variables.values(), *(obstacle.test for obstacle in self.obstacles)]

    def select(self, file: InputFile, for_tables: bool = False) -> Selection:
        """The rows that take part in the fit, or in the tables, which have those with MDV 100 or 101 too."""
        covariates = set(leaves(self.model.roots(), "name")) - set(ITEMS)
        return self.taking_part(self.data.select(file, covariates, len(self.model.compartments)), for_tables)

    def taking_part(self, selection: Selection, for_tables: bool = False) -> Selection:
        """Without the rows that the code or MDV takes out, and with additional doses as rows if $PK needs that."""
        records = supply(Records(selection.table, self.dialect), [self.ignored])
        ignored = evaluate_by_row(self.ignored, records) != 0
        selection = selection.without(ignored, "PRED_IGNORE_DATA")
        if not for_tables:
            selection = without_mdv_100(selection)
        if not self.repeats:
            return selection
        own = [key for key, column in self.data.items.items() if column in OF_THE_DOSE]
        return replace(selection, table=with_repeats(Records(selection.table, self.dialect), own))

    def completed(self, records: Records) -> Records:
        """The records with the columns that NONMEM supplies. Those that the stream cannot take are refused."""
        supply(records, self.expressions)
        for obstacle in self.obstacles:
            records.refuse(evaluate_by_row(obstacle.test, records) != 0, obstacle.message)
        if count := len(self.model.compartments):
            numbers = records.item("CMT")
            records.refuse(
                records.observable & ~np.isin(np.abs(numbers), range(count + 1)),
                lambda row: f"the model has no compartment {numbers[row]:g} to observe. Give a CMT from 1 to {count}.",
            )
        return records

    def notes(self, records: Records) -> list[Note]:
        notes = borrowed(self.model, records, self.carried) + late_doses(self.model, records)
        if self.estimation.steps:
            notes.append(Note("formats.last_fit", record=self.estimation.steps))
        if self.digits is not None and self.digits <= _LOOSE:
            notes.append(Note("formats.loose_tolerance", digits=self.digits))
        return notes


def _declared(stream: Stream, estimation: Estimation, stem: str) -> Model:
    """The model without its equations."""
    own = OwnValues.read(stream)
    title = " ".join(" ".join(line.code for line in stream.joined("PROBLEM").lines[:1]).split()) or stem
    effects = [f"ETA{i + 1}" for block in own.omega for copy in block.effects for i in copy]
    model = Model(title, own.thetas, own.omega, effects, [], Observation(ZERO, ZERO), sigma=own.sigma)
    return replace(model, method=estimation.method, priors=() if estimation.no_prior else read_priors(stream, own))


def _given(model: Model, data: DataRules) -> dict[str, Node]:
    errors = range(sum(len(copy) for block in model.sigma for copy in block.effects))
    given = _WHILE_FITTING | {key: name(key) for key in ("NEWIND", *COUNTERS)}
    given |= {key: name(column) for key, column in data.items.items()}
    given |= numbered("THETA", map(theta, range(len(model.parameters))))
    given |= numbered("ETA", map(eta, range(len(model.effect_names))))
    given |= {key: node for word in ("EPS", "ERR") for key, node in numbered(word, map(eps, errors)).items()}
    given |= {f"SIGMA({i + 1},{j + 1})": covariance(model.sigma, i, j) for i in errors[:20] for j in errors[:20]}
    given |= numbered("SIGMA", (covariance(model.sigma, i, i) for i in errors))
    for block in (block for block in model.omega if block.fixed):
        for copy in block.effects:
            given |= {f"OMEGA({copy[i] + 1},{copy[j] + 1})": number(v) for (i, j), v in np.ndenumerate(block.start)}
            given |= {f"OMEGA({k + 1})": number(block.start[i, i]) for i, k in enumerate(copy)}
    return given


def _blocks(stream: Stream, library: Library | None, replacements: dict[str, str]) -> dict[str, list[Statement]]:
    """The statements of each record that holds code."""
    needed = ["PRED"] if library is None else ["PK", *(["DES"] if library.differential else []), "ERROR"]
    for option in stream.joined("SUBROUTINES").options() if library is None else ():
        refuse_subroutine(option)
    for i, label in enumerate(library.names if library else (), 1):
        replacements = replacements | {f"{array}({label})": f"{array}({i})" for array in ("A", "DADT", "A_0")}
    records = [*map(stream.needed, needed), stream.joined("INFN")]
    return {record.name: list(statements(record, replacements)) for record in records}


def _observed(
    model: Model, code: Code, estimation: Estimation, initial: Mapping[str, Node], grouped: bool
) -> tuple[Model, dict[str, str]]:
    """The model with its observation and what it carries, and where each carried variable first appears."""
    y = build("+", code.variables["Y"], code.variables[EXITED])
    flag = number(estimation.likelihood) if estimation.likelihood else code.variables["F_FLAG"]
    limits = {key: code.variables[key] for key in LIMITS}
    previous, carried = resolve(code, [*model.dynamics(), y, flag, *limits.values()], initial)
    dropped = depending(
        code.variables.values(), lambda node: node.op in (*KEPT, "unsupported", "eps") and node not in previous
    )
    variables = {k: node for k, node in code.variables.items() if node not in dropped and k not in LIMITS}
    y, flag = (substitute(node, previous, build) for node in (y, flag))
    observation = linearised(y, flag, model.sigma, grouped)
    if observation.variance is ZERO and observation.kind is ZERO:
        raise InputError(
            f"{code.places['Y']}: Y has no EPS, as for single-subject data, which are not supported. Add $SIGMA."
        )
    model = replace(model, observation=observation, carried=list(carried.values()), variables=variables)
    zeros = {eps(i): ZERO for block in model.sigma for copy in block.effects for i in copy}
    model = model.replacing(previous).replacing(zeros)
    if places := [code.places[key] for key in LIMITS if limits[key] is not LIMITS[key]]:
        limits = {key: substitute(node, previous | zeros, build) for key, node in limits.items()}
        model = replace(model, observation=limited(model.observation, limits, estimation, places[0]))
    return model, {key: code.places.get(key, "") for key in carried}


def read_shares(stream: Stream, given: dict[str, Node], replacements: dict[str, str]) -> list[Node]:
    """The shares, which read the data as they are on each subject's first record. There are none without $MIX."""
    if not stream.all("MIX"):
        return []
    record, code = stream.joined("MIX"), Code(dict(given))
    code.run(list(statements(record, replacements)))
    refuse_unfollowed(code, ())
    count = code.variables.get("NSPOP")
    if count is None or count.op != "number" or count.value not in range(1, MAX_SUBPOPULATIONS + 1):
        raise InputError(f"{record.place}: $MIX must set NSPOP to one whole number, from 1 to {MAX_SUBPOPULATIONS}.")
    keys = [f"P({k + 1})" for k in range(int(count.value))]
    if lacking := [key for key in keys if key not in code.variables]:
        raise InputError(f"{record.place}: $MIX never assigns {lacking[0]}. Assign it.")
    found = [code.variables[key] for key in keys]
    for node in walk(found):
        if not node.args and node.op not in ("number", "theta", "name"):
            raise InputError(
                f"{record.place}: in $MIX, {node.value if isinstance(node.value, str) else 'an ETA or EPS'} is not "
                "supported. Give each share in every case, from THETAs and data items alone."
            )
    firsts = {name(column): name(AT_FIRST + column) for column in leaves(found, "name")}
    return [substitute(node, firsts) for node in found]


def mixture_names(shares: list[Node]) -> Mapping[str, Node]:
    """What the other records may read of the mixture."""
    return {"MIXNUM": SUBPOPULATION, "MIXEST": _LIKELIEST, **numbered("MIXP", shares)} if shares else {}


def refuse_likeliest(model: Model, stream: Stream) -> None:
    if _LIKELIEST in walk(model.roots()):
        raise InputError(f"{stream.source}: MIXEST is not supported where it affects Y. Use MIXNUM.")
