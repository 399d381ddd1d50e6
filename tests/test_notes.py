"""Every note that the source gives has words with its fields, and the catalogue has no others."""

import ast
import json
import pickle
from importlib import import_module
from pathlib import Path
from string import Formatter

import numpy as np
import pytest

import bootwise
from bootwise.core.notes import Note, verbatim
from bootwise.core.saved import Saved
from bootwise.report.notes import core, worded

SOURCE = Path(bootwise.__file__).parent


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
