"""Every note that the source gives has words with its fields, and the catalogue has no others."""

import ast
import json
import pickle
import re
from importlib import import_module
from pathlib import Path
from string import Formatter

import numpy as np
import pandas as pd
import pytest

import bootwise as bw
from bootwise.core.notes import Note, verbatim
from bootwise.core.saved import Saved
from bootwise.report.cautions import FOR_READERS, without_advice
from bootwise.report.notes import core, worded

SOURCE = Path(bw.__file__).parent


def fields_of(template):
    parts = [(name, spec) for _, name, spec, _ in Formatter().parse(template) if name]
    return {name.partition("[")[0] for name, _ in parts}.union(*(fields_of(spec) for _, spec in parts))


def test_the_catalogue_has_just_the_codes_and_fields_that_the_source_gives():
    given = {
        (ast.literal_eval(call.args[0]), frozenset(keyword.arg for keyword in call.keywords))
        for text in (path.read_text(encoding="utf-8") for path in SOURCE.rglob("*.py"))
        if "Note(" in text
        for call in ast.walk(ast.parse(text))
        if isinstance(call, ast.Call) and getattr(call.func, "id", None) == "Note"
    }
    catalogue = {
        (f"{path.stem}.{name}", frozenset(fields_of(template)))
        for path in SOURCE.glob("report/notes/[a-z]*.py")
        for name, template in import_module(f"bootwise.report.notes.{path.stem}").WORDS.items()
    }
    assert given == catalogue


def test_a_note_is_the_same_when_saved_and_read():
    class Kept(Saved):
        notes: list[Note]

    note = Note(
        "a.b", n=np.int64(1), x=np.float64(2), on=np.True_, ids=np.array(["1", "b"]), why=[verbatim("{x}")], no=None
    )
    read = Kept.model_validate(json.loads(json.dumps(Kept(notes=[note]).model_dump()))).notes[0]
    assert {read, pickle.loads(pickle.dumps(note))} == {note}
    assert repr(read) == repr(note)
    assert read["ids"] == ("1", "b")


@pytest.mark.parametrize(
    ("template", "value", "words"),
    [
        ("{x:count row} {x:is|are}", 1, "1 row is"),
        ("{x:count row} {x:is|are}", 1200, "1,200 rows are"),
        ("{x:list 2} {x:has|have}", ["a", "b", "c"], "a, b and 1 more have"),
        ("{x:list}; {x:list all}", range(7), "0, 1, 2, 3, 4, 5 and 1 more; 0, 1, 2, 3, 4, 5, 6"),
        ("{x:join ; }", [verbatim("{a}"), "b|c"], "{a}; b|c"),
        ("a {x:if geometric |}mean", False, "a mean"),
        ("{x:percent} {x:.2g}", 0.975, "97.5% 0.97"),
    ],
)
def test_formats(monkeypatch, template, value, words):
    monkeypatch.setitem(core.WORDS, "trial", template)
    assert worded(Note("core.trial", x=value)) == words


def test_people_read_no_code_of_a_method_or_a_reason():
    data = pd.DataFrame({"x": np.arange(9.0), "g": list("aaaaaaabb")})
    result = bw.bootstrap(data, 'mean(x[g == "b"])', replicates=199, seed=1, interval="expanded-bca")
    assert "empty_group" in result.summary()["replicates"]["failed"]
    text = " ".join(f"{result} {result.methods()}".split())
    assert "too few rows in a group" in text and "of those that did not draw it" in text
    assert not re.search("expanded-|empty_group", text)


def test_a_row_that_is_at_fault_stops_a_run_by_groups():
    data = pd.DataFrame({"x": [1, 2, 3, 4, 1, 2, 3, -4], "y": [1, 3, 2, 5, 2, 1, 4, 3], "g": list("aaaabbbb")})
    with pytest.raises(bw.InputError, match="row 8"):
        bw.bootstrap(data, bw.Regression("y ~ log(x)"), by="g", replicates=0)


def test_each_warning_of_a_run_reaches_the_reader_of_its_table_without_advice():
    words = {
        f"{path.stem}.{name}": template
        for path in SOURCE.glob("report/notes/[a-z]*.py")
        if path.stem not in ("formats", "nlme_data", "pk", "patients", "simulation")  # on the input, or a follow-up
        for name, template in import_module(f"bootwise.report.notes.{path.stem}").WORDS.items()
    }
    assert {code for code, template in words.items() if template.startswith("WARNING")} <= FOR_READERS.keys()
    for code, template in FOR_READERS.items():
        package, name = code.split(".")
        assert fields_of(template) <= fields_of(import_module(f"bootwise.report.notes.{package}").WORDS[name])
        assert without_advice(template) == template
