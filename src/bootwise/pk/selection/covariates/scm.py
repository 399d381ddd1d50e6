"""The configuration file of PsN's scm. What could change the result is either followed or refused by name."""

import math
import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal, NamedTuple, get_args

from bootwise.core.errors import InputError, counted, located, suggestion
from bootwise.core.notes import Note
from bootwise.expressions.evaluation import evaluate
from bootwise.expressions.nodes import Node, leaves, name
from bootwise.expressions.parser import parse
from bootwise.nlme.data.records import Records
from bootwise.nlme.data.relations import Form, Relation
from bootwise.nlme.formats.relations import relation_of
from bootwise.nlme.formats.text import ModelText
from bootwise.nlme.model.definition import Parameter
from bootwise.tables.files import InputFile

Direction = Literal["forward", "backward", "both"]
MAX_LENGTH = 1_000_000
_LEVEL = 0.05
_STATES: dict[str, dict[str, Form]] = {
    "continuous": {"2": "linear", "3": "hockey-stick", "4": "exponential", "5": "power"},
    "categorical": {"2": "categorical"},
}
_DEFAULT_STATES = {"continuous": "1,2,3", "categorical": "1,2"}
_FOLLOWED_WORDS = """model search_direction p_value p_forward p_backward continuous_covariates categorical_covariates
    parallel_states missing_data_token time_varying"""
_IGNORED_WORDS = """directory logfile threads nm_version nmfe_options seed compress cpu_time extra_files do_not_drop
    clean model_subdir abort_on_fail noabort retries picky tweak_inits global_init grid_batch_size grid_poll_interval
    run_on_lsf run_on_torque lsf_resources lsf_queue lsf_project_name lsf_job_name lsf_ttl lsf_options only_successful
    foce epsilon error error_code nointer second_order update_derivatives derivatives_data lst_file"""
"""They say where and how NONMEM is run, or act only with linearize."""
_FOLLOWED, _IGNORED = _FOLLOWED_WORDS.split(), _IGNORED_WORDS.split()
_REFUSED = {
    "linearize": (("0",), "Remove it: the full model is fitted instead."),
    "gof": (("p_value", "pval"), "Remove it, and give p_forward and p_backward."),
    "logit": (("",), "Test the fraction itself, as in F1=FOOD, whose odds the relation then multiplies."),
    "max_steps": (("",), "Remove it: the search goes on until no relation qualifies."),
    "one_model_per_covariate": (("0",), "Remove it: each relation is tested by itself."),
}
"""With the values that are harmless, and the remedy."""
_VALUES = {"inits": "start", "lower_bounds": "lower", "upper_bounds": "upper"}
_SECTIONS = ("test_relations", "valid_states", "included_relations", *_VALUES)
_REFUSED_SECTIONS = {
    "code": "Choose among states 1 to 5 under [valid_states], or write the relation into the model.",
    **dict.fromkeys(("ofv_forward", "ofv_backward", "ofv_change"), "Give p_forward and p_backward instead."),
}


class _Entry(NamedTuple):
    place: str
    section: str
    key: str
    value: str

    @property
    def words(self) -> list[str]:
        return [word.strip().upper() for word in self.value.split(",") if word.strip()]


@dataclass(frozen=True)
class Setting:
    """Starts or bounds, one for each parameter of the relations that match. `*` matches any variable or column."""

    place: str
    field: str
    variable: str
    column: str
    state: str
    values: tuple[Node, ...]


@dataclass(frozen=True)
class Scm:
    """Names are in capitals. Make each relation with `relation`, which applies the file's starts and bounds."""

    model: Path
    categorical: tuple[str, ...]
    states: Mapping[tuple[str, str], tuple[Form, ...]]
    """By variable and column, the forms in the order in which they are tried. Before them all comes no relation."""
    included: Mapping[tuple[str, str], Form]
    """The relations that the search begins with. A backward step may remove them."""
    direction: Direction
    p_forward: float
    p_backward: float
    parallel_states: bool
    """Whether a step tries every later form, or every earlier one, and not only the next."""
    missing_data_token: float
    settings: tuple[Setting, ...] = ()
    notes: tuple[Note, ...] = ()

    def relation(self, text: ModelText, records: Records, variable: str, column: str, form: str | None) -> Relation:
        categorical = column.upper() in self.categorical
        relation = relation_of(text, records, variable, column, form, categorical, self.missing_data_token, True)
        states = _STATES["categorical" if relation.form == "categorical" else "continuous"]
        matching = {
            s.field: s
            for s in sorted(self.settings, key=lambda s: (s.variable != "*") + (s.column != "*"))
            if s.variable in ("*", variable.upper())
            and s.column in ("*", column.upper())
            and states.get(s.state) == relation.form
        }
        given = {field: _numbers(setting, relation) for field, setting in matching.items()}
        with located(next((setting.place for setting in matching.values()), "")):
            parameters = [_set(p, {k: v[i] for k, v in given.items()}) for i, p in enumerate(relation.parameters)]
        return replace(relation, parameters=tuple(parameters))


def read_scm(file: InputFile) -> Scm:
    """The model's path is taken from the file's own folder."""
    entries = list(_entries(file))
    _refuse_unfollowed(entries)
    options = {entry.key: entry for entry in entries if not entry.section and entry.value}
    for needed, example in (("model", "run1.mod"), ("search_direction", "both")):
        if needed not in options:
            raise InputError(
                f"{file.path} gives no {needed}. Add a line such as {needed}={example} before any section."
            )
    kinds = _kinds(options)
    forms = {kind: _forms(entries, kind) for kind in _STATES}
    states = {}
    for entry, variable, column in _listed(entries, "test_relations"):
        if column not in kinds:
            raise InputError(
                f"{entry.place}: {column} is in neither continuous_covariates nor categorical_covariates. Add it."
            )
        if forms[kinds[column]]:
            states[variable, column] = forms[kinds[column]]
    if not states:
        raise InputError(f"{file.path} has nothing to test. Under [test_relations], add a line such as CL=WGT,AGE.")
    included, direction = _included(entries, states, kinds), options["search_direction"]
    chosen = next((way for way in get_args(Direction) if way == direction.value.lower()), None)
    if chosen is None:
        raise InputError(
            f"{direction.place}: '{direction.value[:40]}' is no direction. Give forward, backward or both."
        )
    if chosen == "backward" and not included:
        raise InputError(f"{direction.place}: a backward search needs [included_relations] to remove. Add them.")
    p_forward = _number(options.get("p_forward"), _number(options.get("p_value"), _LEVEL, 0, 1), 0, 1)
    # With no level for them, PsN's backward steps keep that of the forward steps before them.
    p_value = _number(options.get("p_value"), p_forward if chosen == "both" else _LEVEL, 0, 1)
    return Scm(
        model=file.path.parent / os.path.expanduser(options["model"].value.strip("\"'").replace("\\", "/")),
        categorical=tuple(dict.fromkeys(column for _, column in states if kinds[column] == "categorical")),
        states=states,
        included=included,
        direction=chosen,
        p_forward=p_forward,
        p_backward=_number(options.get("p_backward"), p_value, 0, 1),
        parallel_states=bool(_number(options.get("parallel_states"), 0, 0, 1)),
        missing_data_token=_number(options.get("missing_data_token"), -99.0, -math.inf, math.inf),
        settings=tuple(s for entry in entries if entry.section in _VALUES for s in _settings(entry, states)),
        notes=_time_notes(options.get("time_varying"), states),
    )


def _entries(file: InputFile) -> Iterator[_Entry]:
    """A line that ends in a backslash goes on. Options before the first section have none."""
    if len(file.content) > MAX_LENGTH:
        raise InputError(f"{file.path} is over the limit of 1 MB for a .scm file. Check that it is one.")
    section, held, place, seen = "", "", "", dict[tuple[str, str], str]()
    for number, line in enumerate([*file.text().split("\n"), ""], 1):
        place = place if held else f"{file.path}, line {number}"
        held += re.split(r";|(?:^|\s)#", line, maxsplit=1)[0].strip()
        if held.endswith("\\"):
            held = held[:-1]
            continue
        text, held = held, ""
        if header := re.fullmatch(r"\[(.*)\]", text):
            section = header[1].strip().lower()
            if section not in (*_SECTIONS, *_REFUSED_SECTIONS):
                raise InputError(f"{place}: [{section[:40]}] is not a section. {suggestion(section, _SECTIONS)}")
        elif text and section in _REFUSED_SECTIONS:
            yield _Entry(place, section, "", text)
        elif text:
            key, equals, value = text.partition("=")
            key = "".join(key.split()).lower()
            if not equals or not key:
                raise InputError(f"{place}: cannot read '{text[:60]}'. Write NAME=VALUE, or begin a comment with ;.")
            if section and key in (*_FOLLOWED, *_IGNORED, *_REFUSED):
                raise InputError(f"{place}: {key} is under [{section}]. Move it above the first section.")
            if seen.setdefault((section, key), value.strip()) != value.strip():
                raise InputError(
                    f"{place}: {text.partition('=')[0].strip()[:40]} is given twice. Keep one line for it."
                )
            yield _Entry(place, section, key, value.strip())


def _refuse_unfollowed(entries: list[_Entry]) -> None:
    """One message names every feature that is not supported."""
    refusals: dict[str, str] = {}
    for place, section, key, value in entries:
        if section == "valid_states" and key not in _STATES:
            raise InputError(f"{place}: [valid_states] has no '{key[:40]}'. {suggestion(key, _STATES)}")
        if section in _REFUSED_SECTIONS:
            refusals.setdefault(section, f"{place}: [{section}] is not supported. {_REFUSED_SECTIONS[section]}")
        if not section and key in _REFUSED and value.lower() not in _REFUSED[key][0]:
            refusals[key] = f"{place}: {key}={value[:40]} is not supported. {_REFUSED[key][1]}"
        if not section and key not in (*_FOLLOWED, *_IGNORED, *_REFUSED):
            raise InputError(f"{place}: the option '{key[:40]}' is not supported. {suggestion(key, _FOLLOWED)}")
    if refusals:
        raise InputError("\n".join(refusals.values()))


def _kinds(options: Mapping[str, _Entry]) -> dict[str, str]:
    """Whether each column is continuous or categorical."""
    kinds: dict[str, str] = {}
    for kind in _STATES:
        entry = options.get(f"{kind}_covariates")
        for column in entry.words if entry else ():
            if entry and kinds.setdefault(column, kind) != kind:
                raise InputError(f"{entry.place}: {column} is both continuous and categorical. Keep it in one list.")
    return kinds


def _forms(entries: list[_Entry], kind: str) -> tuple[Form, ...]:
    default = _Entry("", "valid_states", kind, _DEFAULT_STATES[kind])
    entry = next((entry for entry in entries if entry[1:3] == default[1:3]), default)
    states, known = entry.words, _STATES[kind]
    if states[:1] != ["1"] or len(set(states)) < len(states) or not set(states[1:]) <= set(known):
        raise InputError(
            f"{entry.place}: the {kind} states '{entry.value[:40]}' are not supported. Begin with 1, and go on with "
            f"any of {', '.join(known)}, once each."
        )
    return tuple(known[state] for state in states[1:])


def _listed(entries: list[_Entry], section: str) -> Iterator[tuple[_Entry, str, str]]:
    """Each variable on the left of a line, with each word on its right."""
    for entry in entries:
        if entry.section == section:
            yield from ((entry, variable, word) for variable in entry.key.upper().split(",") for word in entry.words)


def _included(
    entries: list[_Entry], states: Mapping[tuple[str, str], tuple[Form, ...]], kinds: Mapping[str, str]
) -> dict[tuple[str, str], Form]:
    included = {}
    for entry, variable, word in _listed(entries, "included_relations"):
        column, _, state = (part.strip() for part in word.partition("-"))
        if state == "1":
            continue
        if (variable, column) not in states:
            raise InputError(f"{entry.place}: {variable}~{column} is included, but is not tested. List it in both.")
        form = _STATES[kinds[column]].get(state or "2")
        if form is None or form not in states[variable, column]:
            raise InputError(
                f"{entry.place}: {variable}~{column} is included in state '{state[:40] or 2}', which is not under "
                "[valid_states]. Add it there, or choose another."
            )
        included[variable, column] = form
    return included


def _number(entry: _Entry | None, default: float, least: float, most: float) -> float:
    if entry is None:
        return default
    try:
        value = float(entry.value)
    except ValueError:
        value = math.nan
    if not (least <= value <= most and math.isfinite(value)):
        wanted = f" from {least:g} to {most:g}" if math.isfinite(most) else ""
        raise InputError(f"{entry.place}: {entry.key} is '{entry.value[:40]}'. Give a number{wanted}.")
    return value


def _time_notes(entry: _Entry | None, states: Mapping[tuple[str, str], tuple[Form, ...]]) -> tuple[Note, ...]:
    """PsN weights such a column's median by time, which matters where the median is a hockey-stick's bend."""
    if entry is None:
        return ()
    if any(column in entry.words and "hockey-stick" in forms for (_, column), forms in states.items()):
        raise InputError(
            f"{entry.place}: time_varying is not supported with state 3, whose bend it moves. Remove the line: a "
            "covariate may change over time without it."
        )
    return (Note("selection.time_varying", columns=entry.words),)


def _settings(entry: _Entry, states: Mapping[tuple[str, str], tuple[Form, ...]]) -> Iterator[Setting]:
    with located(f"{entry.place}, [{entry.section}]"):
        values = tuple(parse(word.lower()) for word in entry.words)
        if strays := [word for word in leaves(values, "name") if word not in ("median", "minimum", "maximum")]:
            raise InputError(f"'{strays[0]}' is not supported. Use numbers, median, minimum and maximum.")
    for key in entry.key.upper().split(","):
        match = re.fullmatch(r"(\*|\w+):(\*|\w+)-([0-9]+)", key)
        if match is None:
            raise InputError(f"{entry.place}: cannot read '{key[:40]}' in [{entry.section}]. Write it as CL:WGT-2.")
        if not any(match[1] in ("*", variable) and match[2] in ("*", column) for variable, column in states):
            raise InputError(f"{entry.place}: {key} in [{entry.section}] is not under [test_relations]. Correct it.")
        yield Setting(entry.place, _VALUES[entry.section], match[1], match[2], match[3], values)


def _numbers(setting: Setting, relation: Relation) -> list[float]:
    count, continuous = len(relation.parameters), relation.form != "categorical"
    if (
        len(setting.values) != count
        or not continuous
        and (len(set(setting.values)) > 1 or leaves(setting.values, "name"))
    ):
        same = "" if continuous else ", and the same number for each level"
        raise InputError(f"{setting.place}: {relation.name} needs {counted(count, 'value')} here{same}. Correct it.")
    known = dict(zip(map(name, ("minimum", "maximum", "median")), (*relation.extent, relation.centre)))
    with located(setting.place):
        return [float(evaluate(value, known=known)) for value in setting.values]


def _set(parameter: Parameter, given: Mapping[str, float]) -> Parameter:
    """A start that the file does not give moves inside the bounds that it does."""
    lower, upper = given.get("lower", parameter.lower), given.get("upper", parameter.upper)
    if not lower < upper:
        raise InputError(f"{parameter.name} has the bounds {lower:g} and {upper:g}. Put the lower one below the upper.")
    margin = 0.01 * min(upper - lower, 1)
    inside = parameter.start if lower < parameter.start < upper else lower + margin if lower >= 0 else upper - margin
    return replace(parameter, start=given.get("start", inside), lower=lower, upper=upper)
