"""A control stream as a model, with what it says of the data and the estimation."""

import re
from dataclasses import dataclass, replace

from bootwise.errors import InputError
from bootwise.expressions.algebra import build, derivative, square, total
from bootwise.expressions.nodes import ONE, ZERO, Node, leaves, name, number, substitute
from bootwise.pk.model import CLOCK, GIVEN, Block, Method, Model, Observation, Parameter, amount, eta, theta
from bootwise.pk.nonmem.code import EXITED, Code, numbered
from bootwise.pk.nonmem.data import DataRules
from bootwise.pk.nonmem.fortran import statements
from bootwise.pk.nonmem.library import Library
from bootwise.pk.nonmem.stream import Option, Stream, abbreviated
from bootwise.pk.nonmem.values import read_blocks, read_thetas
from bootwise.pk.records import AT_FIRST
from bootwise.pk.uncertainty import Matrix
from bootwise.tables.files import InputFile

_SETTINGS = ("METHOD", "MAXEVALS", "INTERACTION", "LAPLACIAN", "LAPLACE", "LIKELIHOOD", "PREDICTION", "FILE")
_LONGER_SETTINGS = ("NOINTERACTION", "NOLAPLACIAN", "NOLAPLACE", "-2LL", "-2LOGLIKELIHOOD", "-2LLIKELIHOOD")
"""These take four letters to name."""
_CHANGING = ("CENTERING", "STIELTJES", "FO", "OMITTED", "LNTWOPI", "OLNTWOPI")
"""The other options of $ESTIMATION that change the objective, as ZERO=(list) does. The rest only tune the search."""


@dataclass
class Estimation:
    """Options carry over from one $ESTIMATION to the next, and the last gives the result."""

    conditional: bool = False
    interaction: bool = False
    laplace: bool = False
    likelihood: int = 0
    """As F_FLAG."""
    evaluates: bool = False
    sampling: Option | None = None
    """The METHOD, if it is one that we do not have."""
    output: str | None = None

    @property
    def method(self) -> Method:
        return "laplace" if self.laplace else "fo" if not self.conditional else "focei" if self.interaction else "foce"


@dataclass(frozen=True)
class ControlStream:
    model: Model
    data: DataRules
    estimation: Estimation
    matrix: Matrix

    @classmethod
    def read(cls, file: InputFile) -> "ControlStream":
        stream = Stream.read(file)
        data, estimation = DataRules.read(stream), _estimation(stream)
        chosen = [(o.value or "").upper() for o in stream.joined("COVARIANCE").options() if o.means("MATRIX")]
        matrix: Matrix = "R" if "R" in chosen else "S" if "S" in chosen else "sandwich"
        return cls(_model(stream, data, estimation, file.path.stem), data, estimation, matrix)


def _estimation(stream: Stream) -> Estimation:
    found, idle = Estimation(), []
    for record in stream.all("ESTIMATION"):
        idle.append(False)
        options = list(record.options())
        for option, following in zip(options, [*options[1:], None]):
            value = (option.value or (following.key if following else "")).upper()
            word = option.means(*_SETTINGS) or option.means(*_LONGER_SETTINGS, least=4)
            if word == "METHOD":
                known = abbreviated(value, ("0", "ZERO", "1", "CONDITIONAL"))
                found.conditional = known in ("1", "CONDITIONAL")
                found.sampling = None if known else replace(option, key=f"METHOD={value}")
                found.laplace &= found.conditional
            elif word == "MAXEVALS":
                idle[-1] = value == "0"
            elif word == "FILE":
                found.output = option.value
            elif word and "INTER" in word:
                found.interaction = word == "INTERACTION"
            elif word and "LAPLAC" in word:
                found.laplace = not word.startswith("NO")
            elif word:
                found.likelihood = {"L": 1, "-": 2, "P": 0}[word[0]]
            elif option.means(*_CHANGING, least=4) or option.key == "ZERO" and option.value is not None:
                raise option.refuse("ESTIMATION", "Remove it.")
    found.evaluates = bool(idle) and all(idle)
    return found


def _model(stream: Stream, data: DataRules, estimation: Estimation, stem: str) -> Model:
    parameters = read_thetas(stream.all("THETA"))
    omega, sigma = (read_blocks(stream.all(kind)) for kind in ("OMEGA", "SIGMA"))
    effects, errors = ([i for block in blocks for copy in block.effects for i in copy] for blocks in (omega, sigma))
    given = {key: name(column) for key, column in data.items.items()} | {
        "ICALL": number(2),
        "NPDE_MODE": ZERO,
        "NEWIND": name("NEWIND"),
    }
    given |= {**numbered("THETA", map(theta, range(len(parameters)))), **numbered("ETA", map(eta, effects))}
    given |= {key: node for word in ("EPS", "ERR") for key, node in numbered(word, map(_eps, errors)).items()}
    given |= {f"SIGMA({i + 1},{j + 1})": _sigma(sigma, i, j) for i in errors[:20] for j in errors[:20]}
    code, replacements = Code(given), _replacements(stream) | _named_values(stream, parameters, omega, sigma)
    model = Model("", parameters, omega, [f"ETA{i + 1}" for i in effects], [], Observation(ZERO, ZERO), sigma=sigma)
    if stream.all("PRED"):
        for option in stream.joined("SUBROUTINES").options():
            raise option.refuse("SUBROUTINES", "Write a subroutine of your own as abbreviated code.")
        code.run(statements(stream.joined("PRED"), replacements))
    else:
        model = _with_predpp(model, stream, code, replacements)
    if "Y" not in code.variables:
        raise InputError(f"{stream.source} never assigns Y. Assign it in $ERROR or $PRED.")
    y, flag = (
        code.variables["Y"],
        number(estimation.likelihood) if estimation.likelihood else code.variables.get("F_FLAG", ZERO),
    )
    model = replace(model, observation=Observation(build("+", y, code.variables[EXITED]), ZERO, flag))
    previous, carried = code.resolve(model.roots())
    variables = {key: node for key, node in code.variables.items() if not _has_leaves(node, previous)}
    model = replace(model, carried=carried, variables=variables).replacing(previous)
    model = replace(model, observation=_observation(model.observation, sigma, errors))
    title = " ".join(" ".join(line.code for line in stream.joined("PROBLEM").lines[:1]).split()) or stem
    model = replace(model.replacing({_eps(i): ZERO for i in errors}), title=title, method=estimation.method)
    if model.observation.variance is ZERO and model.observation.kind is ZERO:
        raise InputError(
            f"{code.places['Y']}: Y has no EPS, as for single-subject data, which are not supported. Add $SIGMA."
        )
    return replace(model, interaction=estimation.interaction or not estimation.laplace)


def _with_predpp(model: Model, stream: Stream, code: Code, replacements: dict[str, str]) -> Model:
    library = Library.read(stream)
    count = len(library.names) + 1
    code.given |= {item: name(item) for item in ("EVID", "MDV")} | {"A_0FLG": ONE}
    for i, label in enumerate(library.names, 1):
        replacements |= {f"{array}({label})": f"{array}({i})" for array in ("A", "DADT", "A_0")}
    code.given |= numbered("A", (Node("previous", value=f"A({i + 1}) ") for i in range(count)))
    code.run(pk := list(statements(stream.needed("PK"), replacements)))
    _apply_calling(code, {s.text: s.place for s in pk if s.kind == "pseudo"})
    code.given |= numbered("A", map(amount, range(count)))
    code.variables |= {f"A({i + 1}) ": amount(i) for i in range(count)}
    if library.differential:
        code.given["T"] = CLOCK
        code.run(statements(stream.needed("DES"), replacements))
    compartments = library.compartments(code)
    code.given["F"] = library.prediction(code)
    code.variables.pop("F", None)
    code.run(statements(stream.needed("ERROR"), replacements))
    if code.variables.get("CALLFL") is ONE:
        raise InputError(f"{code.places['CALLFL']}: CALLFL=1 in $ERROR is not supported. Remove it.")
    return replace(model, compartments=compartments, default_dose=library.dosed)


def _apply_calling(code: Code, pseudo: dict[str, str]) -> None:
    """When $PK is called. Once per subject means that it reads only the first record."""
    calling = code.variables.pop("CALLFL", number(-1))
    for text, place in pseudo.items():
        calling, code.places["CALLFL"] = ONE if "ONCE" in text else ZERO if "NEW" in text else calling, place
    for key in {"TSCALE", "XSCALE", "I_SS"} & code.variables.keys() | ({"CALLFL"} if calling is ZERO else set()):
        raise InputError(f"{code.places[key]}: this use of {key} in $PK is not supported. Remove it, or write it out.")
    if calling is ONE:
        firsts = {name(item): name(AT_FIRST + item) for item in leaves(code.variables.values(), "name")}
        code.variables = {key: substitute(node, firsts) for key, node in code.variables.items()}


def _observation(raw: Observation, sigma: list[Block], errors: list[int]) -> Observation:
    """Y is linearised in EPS. With F_FLAG 1 it is a likelihood, and with 2 it is minus twice the log of one."""
    y, flag = raw.mean, raw.kind
    slopes = {i: derivative(y, _eps(i)) for i in errors}
    copies = [copy for block in sigma for copy in block.effects]
    parts = [
        total(build("*", slopes[i], Node("sigma", value=(i, k))) for i in copy if i >= k)
        for copy in copies
        for k in copy
    ]
    mean = build("if", build("==", flag, ONE), build("*", number(-2), build("log", y)), y)
    return Observation(mean, total(map(square, parts)), build("if", build("==", flag, ZERO), ZERO, number(GIVEN)))


def _replacements(stream: Stream) -> dict[str, str]:
    """From $ABBREVIATED REPLACE. Its other options only tune NM-TRAN, or declare what is refused where it is used."""
    found: dict[str, str] = {}
    pattern = re.compile(r"REPLACE\s+(\w+)\s*(?:\(([\w\s,]+)\))?\s*=\s*([\w.]+)\s*(?:\(([0-9\s,:TO]+)\))?\s*")
    for line in stream.joined("ABBREVIATED").lines:
        text = line.code.upper()
        for match in pattern.finditer(text):
            labels = re.findall(r"\w+", match[2] or "")
            spans = re.findall(r"([0-9]{1,3})(?:\s*(?:TO|:)\s*([0-9]{1,3}))?", match[4] or "")
            indices = [i for first, last in spans for i in range(int(first), int(last or first) + 1)]
            if len(labels) == len(indices) > 0:
                found |= {f"{match[1]}({label})": f"{match[3]}({i})" for label, i in zip(labels, indices)}
            elif len(labels) == 1 and indices:
                terms = (f"({labels[0].partition('_')[0]}=={k})*{match[3]}({i})" for k, i in enumerate(indices, 1))
                found[f"{match[1]}({labels[0]})"] = f"({'+'.join(terms)})"
            elif not labels and len(indices) < 2:
                found[match[1]] = match[3] + (f"({indices[0]})" if indices else "")
        if "REPLACE" in pattern.sub("", text) or "REPLACE" in text and re.search(r"[-+*/]", text):
            raise InputError(f"{line.place}: this form of REPLACE in $ABBREVIATED is not supported. Write it out.")
    return found


def _named_values(
    stream: Stream, parameters: list[Parameter], omega: list[Block], sigma: list[Block]
) -> dict[str, str]:
    """After $THETA CL=(0,3), code can say THETA(CL)."""
    labels = {("THETA", p.label): i for i, p in enumerate(parameters, 1)}
    for array, blocks in (("ETA", omega), ("EPS", sigma)):
        for block in blocks:
            labels |= {(array, block.labels.get(block.names[k, k])): i + 1 for k, i in enumerate(block.effects[0])}
    text = " ".join(line.code for kind in ("THETA", "OMEGA", "SIGMA") for line in stream.joined(kind).lines)
    named = re.findall(r"\b(\w+)\s*=", text.upper())
    return {f"{array}({label})": f"{array}({i})" for (array, label), i in labels.items() if label in named}


def _eps(index: int) -> Node:
    return Node("eps", value=index)


def _sigma(sigma: list[Block], i: int, j: int) -> Node:
    shared = [k for block in sigma for copy in block.effects if i in copy and j in copy for k in copy if k <= min(i, j)]
    return total(build("*", Node("sigma", value=(i, k)), Node("sigma", value=(j, k))) for k in shared)


def _has_leaves(node: Node, resolved: dict[Node, Node]) -> bool:
    """Whether it rests on anything that was dropped."""
    dropped = [Node(op, value=key) for op in ("previous", "unset", "unsupported", "eps") for key in leaves([node], op)]
    return any(leaf not in resolved for leaf in dropped)
