"""The guards of compiled/: the cache's key, structs, checked indices, and Numba's internals."""

import copy
import inspect
import os
import pickle
import subprocess
import sys
import textwrap
from types import ModuleType

import numba
import numpy as np
import pytest
from numba.core.caching import NullCache
from numba.core.ccallback import CFunc
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler, CompileResult
from numba.core.errors import TypingError

from bootwise.compiled import cache, pipelines
from bootwise.compiled.fingerprints import fingerprint
from bootwise.compiled.jets import value
from bootwise.compiled.kernels import Routine, entry, kernel
from bootwise.compiled.structs import Floats, Jets, Struct, jets

IMPORTS = """
import enum, math, types
from typing import NamedTuple
import numba, numpy as np
from bootwise.compiled.jets import partial, value
from bootwise.compiled.kernels import Routine, entry, inlined, kernel
from bootwise.compiled.struct_type import numba_type
from bootwise.compiled.structs import Floats, Floats2, Ints, Jets, Struct, jets
"""
USE = "\ndef f(x): return used(x)"
TWO = "@kernel\ndef a(x): return 1\n@kernel\ndef b(x): return 2\n"
MODULE = "other = types.ModuleType('other'); other.inner = types.ModuleType('inner')\n"

# Each is a source with a gap, and two fillings that give other machine code.
EDITS = {
    "a constant": ("used = {}" + USE, "1", "2"),
    "a constant's type": ("used = {}" + USE, "1", "1.0"),
    "the sign of zero": ("used = {}" + USE, "0.0", "-0.0"),
    "a complex number": ("used = {}" + USE, "1j", "2j"),
    "bytes": ("used = {}" + USE, "b'a'", "b'b'"),
    "a scalar's dtype": ("used = np.{}(1)" + USE, "int32", "uint64"),
    "an array's dtype": ("used = np.ones(2, np.{})" + USE, "float32", "float64"),
    "an array's last digit, in a tuple": ("used = (np.array([{}]),)" + USE, "1.0", "1.000000000001"),
    "the middle of a long array": ("used = (np.zeros(5000),); used[0][2500] = {}" + USE, "1", "2"),
    "another name for a dtype": ("used = np.{}" + USE, "float32", "float64"),
    "another name for a function": ("used = {}" + USE, "math.exp", "math.log"),
    "another name for a ufunc": ("used = {}" + USE, "np.exp", "np.log"),
    "another name for a module": ("used = {}\ndef f(x): return used.floor(x)", "math", "np"),
    "a Numba type": ("used = numba.{}" + USE, "int32", "int64"),
    "a kernel's kernel": ("@kernel\ndef a(x): return {}\n@kernel\ndef used(x): return a(x)" + USE, "1", "2"),
    "a kernel's options": ("used = kernel(lambda x: x, fastmath={})" + USE, "False", "True"),
    "a kernel's default": ("@kernel\ndef used(x, y={}): return y" + USE, "1", "2"),
    "a kernel's order of arguments": ("@kernel\ndef used({}): return 1" + USE, "x, y", "y, x"),
    "a kernel in a tuple": ("@kernel\ndef a(x): return {}\nused = (a,)" + USE, "1", "2"),
    "a kernel that is met twice": (TWO + "used = {}\ndef f(x): return a(x) + b(x) + used(x)", "a", "b"),
    "a recursive kernel": ("@kernel\ndef used(x): return used(x - 1) if x else {}" + USE, "1", "2"),
    "another name for an intrinsic": ("used = {}" + USE, "partial", "value"),
    "a class's method": ("class used:\n def g(s): return {}" + USE, "1", "2"),
    "a closure": ("f = (lambda k: lambda x: k * x)({})", "1", "2"),
    "a kernel's closure": ("used = kernel((lambda k: lambda x: k * x)({}))" + USE, "1", "2"),
    "an inner function's constant": ("K = {}\ndef f(x): return (lambda: K)()", "1", "2"),
    "a module's constant": (MODULE + "other.K = {}\ndef f(x): return other.K", "1", "2"),
    "a submodule's constant": (MODULE + "other.inner.K = {}\ndef f(x): return other.inner.K", "1", "2"),
    "an enum": ("class used(enum.IntEnum): a = {}" + USE, "1", "2"),
    "an enum's alias": ("class used(enum.IntEnum): a = 1; b = 2; c = {}" + USE, "1", "2"),
    "an enum's member": ("class E(enum.Enum): a = {}\nused = E.a" + USE, "1", "2"),
    "a named tuple's fields": ("class used(NamedTuple): {}" + USE, "a: int; b: int", "b: int; a: int"),
    "a named tuple's default": ("class used(NamedTuple): a: int = {}" + USE, "1", "2"),
}
ARGUMENT_EDITS = {
    "a named tuple": ("class T(NamedTuple): {}\nkind = numba.typeof((T(1, 2),))", "a: int; b: int", "b: int; a: int"),
    "an enum": ("class E(enum.IntEnum): a = {}\nkind = numba.typeof(E.a)", "1", "2"),
    "a struct's order": ("class S(Struct): {}\nkind = numba_type(S)", "a: int; b: int", "b: int; a: int"),
    "a struct's struct": ("class A(Struct): a: {}\nclass S(Struct): a: A\nkind = numba_type(S)", "Ints", "Floats"),
}


def defined(source):
    module = sys.modules["example_kernels"] = ModuleType("example_kernels")
    exec(IMPORTS + source, vars(module))
    return module


def python(source, **environment):
    words = [sys.executable, "-c", IMPORTS + textwrap.dedent(source)]
    return subprocess.run(words, env=os.environ | environment, capture_output=True, text=True)


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("BOOTWISE_CACHE", str(tmp_path))


@pytest.mark.parametrize("edit", EDITS)
def test_the_fingerprint_changes_with_what_a_function_takes_in(edit):
    source, before, after = EDITS[edit]
    first, again, edited = (fingerprint(defined(source.format(gap)).f) for gap in (before, before, after))
    assert first == again != edited


@pytest.mark.parametrize("edit", ARGUMENT_EDITS)
def test_the_fingerprint_changes_with_the_layout_of_an_argument(edit):
    source, before, after = ARGUMENT_EDITS[edit]
    first, again, edited = (fingerprint(len, [defined(source.format(gap)).kind]) for gap in (before, before, after))
    assert first == again != edited


def test_the_fingerprint_ignores_line_numbers_and_what_is_not_used():
    assert fingerprint(defined("used = 1" + USE).f) == fingerprint(defined("\n\nother = 2\nused = 1" + USE).f)


def test_fingerprints_are_the_same_in_every_process():
    source = """
        import gc
        from bootwise import PKModel, Curve, Agreement
        from bootwise.compiled.fingerprints import fingerprint
        functions = [each._function for each in gc.get_objects() if type(each) is Routine]
        kinds = lambda f: [numba_type(kind) for kind in f.__annotations__.values() if kind]
        print(*sorted(fingerprint(f, kinds(f)) for f in functions))
        used = (kernel(lambda x: x), object())
        print(fingerprint(lambda x: x in {"a", "b", "c", "d"} or used))
    """
    first, second = (python(source, PYTHONHASHSEED=seed) for seed in "12")
    assert len(first.stdout.split()) > 5, first.stderr
    assert first.stdout == second.stdout


CACHED = """
K = {}
class S(Struct): {}
@kernel
def scaled(x): return K * x
@Routine
def routine(s: S) -> None: s.a = scaled(s.b)
@entry
def plain(x): return scaled(x)
"""


def answers(constant, members="a: int; b: int"):
    module = defined(CACHED.format(constant, members))
    struct = module.S(a=0, b=5)
    module.routine(struct)
    plain = module.plain.dispatcher
    return struct.a, plain(5), module.routine._compiled.cache_hits + sum(plain.stats.cache_hits.values())


def test_code_is_loaded_until_it_is_edited_damaged_or_checked(tmp_path, monkeypatch):
    assert answers(2) == (10, 10, 0)
    assert answers(2) == (10, 10, 2)
    assert answers(3) == (15, 15, 0)
    assert answers(3, "b: int; a: int") == (15, 15, 1)
    for path in tmp_path.iterdir():
        path.write_bytes(path.read_bytes()[:-1])
    assert answers(2) == (10, 10, 0)
    monkeypatch.setattr(cache, "CHECKED", not cache.CHECKED)
    assert answers(2) == (10, 10, 0)


class Inner(Struct):
    row: Jets


class Outer(Struct):
    inner: Inner
    numbers: Floats
    total: float = 0.0


@pytest.fixture
def outer():
    return Outer(inner=Inner(row=jets(1)), numbers=np.ones(2))


@kernel
def total_of(outer):
    return outer.numbers[0] + outer.numbers[1] + value(outer.inner.row[0])


def add_up(outer: Outer) -> None:
    outer.total += total_of(outer)


def test_a_kernel_sees_what_is_written_into_a_struct(outer):
    outer.numbers += 1
    outer.inner.row[0, 0] = 10
    outer.total = 100
    Routine(add_up)(outer)
    assert outer.total == 114


@pytest.mark.parametrize("name", ["inner", "numbers", "address", "misspelt"])
def test_only_the_numbers_of_a_struct_can_be_assigned(outer, name):
    with pytest.raises(AttributeError, match=f"Outer.{name} cannot be assigned"):
        setattr(outer, name, np.ones(2))
    with pytest.raises(AttributeError, match="cannot be deleted"):
        delattr(outer, name)


def test_a_kernel_cannot_replace_an_array(outer):
    def replace(outer: Outer, other: Outer) -> None:
        outer.numbers = other.numbers

    with pytest.raises(TypingError, match="numbers cannot be assigned"):
        Routine(replace)(outer, outer)


def test_an_array_in_a_struct_cannot_move(outer):
    with pytest.raises(ValueError, match="cannot resize"):
        outer.numbers.resize(1000)


@pytest.mark.parametrize("duplicate", [copy.copy, copy.deepcopy, pickle.dumps])
def test_a_struct_cannot_be_copied(outer, duplicate):
    with pytest.raises(TypeError, match="cannot be copied or pickled"):
        duplicate(outer)


def test_a_member_of_another_layout_is_refused(outer):
    for wrong in ({"inner": outer}, {"numbers": np.ones(4)[::2]}, {"numbers": np.ones(2, int)}):
        with pytest.raises(TypeError, match="is not a"):
            Outer(**{"inner": outer.inner, "numbers": outer.numbers} | wrong)
    with pytest.raises(TypeError, match="is not a"):
        Inner(row=np.zeros((2, 3)))


@pytest.mark.parametrize(
    ("access", "last", "wrong", "length"),
    [("s.x[0, i] = 1.0", 2, 3, 3), ("s.x[0, 0] = s.x[i][0]", 1, -1, 2), ("s.x[0, 0] = partial(s.row, i)", 13, 14, 14)],
)
def test_a_checked_index_that_is_out_of_range_ends_the_process(access, last, wrong, length, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    source = f"""
        class S(Struct): x: Floats2; row: Jets
        @Routine
        def reach(s: S, i: int) -> None: {access}
        for i in ({last}, {wrong}):
            reach(S(x=np.zeros((2, 3)), row=jets(2)), i)
            print(i, flush=True)
    """
    ended = python(source, BOOTWISE_CHECK_INDICES="1")
    assert ended.returncode != 0 and ended.stdout.split() == [str(last)]
    assert f"index {wrong} is out of range for a length of {length}, in the kernel __main__.reach" in ended.stderr


def test_numba_is_imported_only_when_a_kernel_is_run():
    source = """
        import sys
        from bootwise import Agreement, Curve, PKModel, Regression, bootstrap
        from bootwise.compiled.kernels import entry
        double = entry(lambda x: 2 * x)
        print("numba" in sys.modules, double(2), "numba" in sys.modules)
    """
    assert subprocess.check_output([sys.executable, "-c", textwrap.dedent(source)]).split() == [b"False", b"4", b"True"]


def test_a_checked_index_of_a_plain_array_raises():
    source = """
        inner = kernel(lambda x: x[2])
        for function in (lambda x: x[2], lambda x: inner(x)):
            try:
                entry(function)(np.zeros(9)[:2])
            except IndexError:
                print("raised")
    """
    assert python(source, BOOTWISE_CHECK_INDICES="1").stdout.split() == ["raised"] * 2


OVERRIDES = [
    (ours, base, name)
    for ours, base in [
        (cache.Cache, NullCache),
        (pipelines._LinkOnly, JITCodeLibrary),
        (pipelines._ShortLoops, JITCodeLibrary),
        (pipelines._WithLibrary, Compiler),
    ]
    for name, method in vars(ours).items()
    if inspect.isfunction(method) and name not in ("__init__", "_path")
]


@pytest.mark.parametrize(("ours", "base", "name"), OVERRIDES)
def test_numba_has_each_method_that_is_overridden(ours, base, name):
    own, theirs = (inspect.signature(getattr(kind, name)).parameters for kind in (ours, base))
    assert len(own) == len(theirs)


def test_numba_calls_each_method_that_is_overridden(outer, monkeypatch):
    called = set()

    def spy(ours, name):
        method = getattr(ours, name)
        return lambda *given: called.add((ours, name)) or method(*given)

    for ours, _, name in OVERRIDES:
        monkeypatch.setattr(ours, name, spy(ours, name))
    double = kernel(lambda x: 2 * x)

    def routine(outer: Outer) -> None:
        outer.total = double(outer.numbers[0])

    Routine(routine)(outer)
    assert called == {(ours, name) for ours, _, name in OVERRIDES}


def test_numba_has_each_attribute_that_is_set_or_read():
    """Setting one that is gone would raise nothing, and a kernel without `py_func` would drop out of the key."""
    plain = numba.njit(lambda: 1)
    plain()
    library = plain.overloads[()].library
    needed = [
        (plain, "_cache compile py_func targetoptions _numba_type_"),
        (CFunc(lambda: None, ((), numba.void), {}, {}), "_cache compile"),
        (library, "_final_module _finalized _codegen has_dynamic_globals enable_object_caching"),
        (library.codegen, "_add_module _tm magic_tuple"),
        (CompileResult, "_reduce _rebuild codegen"),
        (numba.config, " ".join(cache._NUMBA_SETTINGS)),
    ]
    assert [name for owner, names in needed for name in names.split() if not hasattr(owner, name)] == []
    assert any("NumbaEnv" in variable.name for variable in library._final_module.global_variables)


def test_compiling_is_announced_once(monkeypatch, caplog):
    """It rests on the name of one of Numba's events."""
    monkeypatch.setattr("bootwise.compiled.compiler._Announcer.announced", False)
    assert entry(lambda x: x + 1)(1) + entry(lambda x: x + 2)(1) == 5
    assert caplog.text.count("Compiling the engine") == 1
