import ctypes
import math
import pickle
from functools import partial

import numpy as np
import pytest
from helpers import read_table
from hypothesis import assume, given
from hypothesis import strategies as st
from pytest import approx

from bootwise import InputError
from bootwise.compiled.kernels import call_address
from bootwise.compiled.structs import jets
from bootwise.expressions.algebra import derivative, with_stable_hills
from bootwise.expressions.branches import arms
from bootwise.expressions.evaluation import OPERATIONS, evaluate
from bootwise.expressions.machine import Function, compile_functions
from bootwise.expressions.nodes import Node, name
from bootwise.expressions.parser import FUNCTIONS, parse

A, B = name("a"), name("b")


def at(node, a, b):
    return float(evaluate(node, known={A: np.float64(a), B: np.float64(b)}))


def compiled(node, a, b):
    """The value, and its derivatives by a and b."""
    slots = jets(3)
    slots[0, :2], slots[1, [0, 2]] = (a, 1), (b, 1)
    code = compile_functions([Function({A: 0, B: 1}, {}, {2: node})])
    ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_void_p)(code.addresses[0])(slots.ctypes.data, None)
    return slots[2, :3]


@pytest.mark.parametrize(
    "text, expected",
    [
        ("-2^2", -4),
        ("2^3^2", 512),
        ("2**-1", 0.5),
        ("1 - 2 - 3", -4),
        ("12 / 2 / 3", 2),
        ("1 + 2 < 4 and not 0", 1),
        ("5 if 1 > 2 else 6 if 0 else 7", 7),
        ("max(1, 3, 2) - min(4, .5)", 2.5),
        ("cos(pi) * 1e2", -100),
        ("expit(logit(0.3))", 0.3),
    ],
)
def test_precedence_is_that_of_mathematics(text, expected):
    assert evaluate(parse(text)) == approx(expected)


def test_names_that_other_languages_reserve_are_ordinary():
    table = read_table("E,I,lambda,order,Method A\n1,2,3,4,5\n", "E")
    assert evaluate(parse("E + I * lambda + order + `method a`"), table) == [16]


def test_a_test_on_a_missing_value_is_neither_true_nor_false():
    table = read_table("x,g\n1,a\nNA,b\n3,\n", "x")
    np.testing.assert_equal(evaluate(parse("x != 1"), table), [0, np.nan, 1])
    np.testing.assert_equal(evaluate(parse('x > 2 or g == "b"'), table), [0, 1, 1])
    np.testing.assert_equal(evaluate(parse('g != "a"'), table), [0, 1, np.nan])


@pytest.mark.parametrize(
    "text, message",
    [
        ("a = 1", "=="),
        ("(a + 1", "bracket"),
        ("ln(a)", "log"),
        ("sqr(a)", "sqrt"),
        ("exp(a, b)", "takes 1"),
        ("1 < a < 2", "and"),
        ("__import__('os')", "not a function"),
        ("a[b > 0]", "--where"),
        ("-(" * 900 + "a" + ")" * 900, "nested"),
        ("a+" * 20000 + "a", "limit"),
    ],
    ids=lambda text: text[:12],
)
def test_errors_name_the_remedy(text, message):
    with pytest.raises(InputError, match=message):
        parse(text)


@pytest.mark.parametrize("op", [*sorted(FUNCTIONS.keys() - {"min", "max"}), "asin", "acos", "tanh", "erfc", "lgamma"])
def test_every_function_compiles_with_the_slope_of_a_difference(op):
    node, function = Node(op, A), OPERATIONS[op]
    slope = (function(0.300001) - function(0.299999)) / 2e-6
    assert compiled(node, 0.3, 0) == approx([function(0.3), slope, 0], rel=1e-7)


def test_a_zero_dose_in_a_power_has_finite_slopes():
    assert compiled(parse("(0 * a)^b + sqrt(0 * b)"), 2, 0.5).tolist() == [0, 0, 0]


TREES = st.recursive(
    st.sampled_from(["a", "b", "0.7", "2"]),
    lambda inner: st.one_of(
        st.builds("({} {} {})".format, inner, st.sampled_from("+-*/"), inner),
        st.builds("(abs({}) + 0.1)^sin({})".format, inner, inner),
        st.builds("{}({})".format, st.sampled_from(["sin", "atan", "expit", "-"]), inner),
        st.builds("({} if a > b else max({}, 0.55))".format, inner, inner),
    ),
    max_leaves=8,
)


@given(TREES)
def test_machine_code_numpy_and_symbolic_slopes_agree(text):
    node, a, b = parse(text), 0.83, 1.37
    assume(math.isfinite(at(node, a, b)))
    symbolic = [at(node, a, b), at(derivative(node, A), a, b), at(derivative(node, B), a, b)]
    assume(np.isfinite(symbolic).all())
    assert compiled(node, a, b) == approx(symbolic, rel=1e-9, abs=1e-9)
    assert pickle.loads(pickle.dumps(node)) is node


def test_a_function_is_compiled_once_wherever_it_reads_the_same_slots():
    product = Node("*", A, B)
    first = compile_functions([Function({A: 0, B: 1}, {}, {3: product})])
    same, moved = Function({A: 0, B: 1, Node("exp", A): 2}, {}, {3: product}), Function({A: 0, B: 2}, {}, {3: product})
    code, slots = compile_functions([same, moved]), jets(4)
    assert code.addresses[0] == first.addresses[0] != code.addresses[1]
    slots[:3, 0] = 2, 3, 5
    for address, expected in zip(code.addresses, (6, 10)):
        call_address(address, slots.ctypes.data, 0)
        assert slots[3, 0] == expected


def test_only_the_chosen_side_of_a_choice_is_computed_and_both_sides_share_the_rest():
    node = parse("(exp(a * b) + log(a) if b > 1 else sqrt(exp(a * b)) if a > 1 else a + b) + log(a)")
    found = {len(arm): [part.op for part in own if part.args] for arm, own in arms([node], {A, B}).items()}
    assert ("exp" in found[0], "log" in found[0], found[2]) == (True, True, ["sqrt"])
    for a, b in [(2.0, 3.0), (2.0, 0.5), (0.5, 0.5)]:
        assert compiled(node, a, b) == approx(
            [at(each, a, b) for each in (node, *map(partial(derivative, node), (A, B)))]
        )


@pytest.mark.parametrize("a, b", [(2.5, 1.7), (1e-300, 0.5), (1e10, 40.0), (-2.0, 3.0), (0.0, 2.0), (0.0, 0.0)])
def test_a_power_whose_exponent_has_derivatives_is_the_librarys(a, b):
    with np.errstate(over="ignore"):
        assert compiled(Node("^", A, B), a, b)[0] == approx(np.float64(a) ** b, rel=1e-12, abs=0)


@pytest.mark.parametrize("text", ["3 * a^b / (4^b + a^b)", "a^b * 3 / (a^b + 4^b)", "3 - 3 * 4^b / (4^b + a^b)"])
def test_a_sigmoid_keeps_its_value_and_slopes_and_has_them_when_it_is_a_step(text):
    stable = with_stable_hills(parse(text), ())
    for a in (0.0, 0.5, 4.0, 70.0):
        assert compiled(stable, a, 2.5) == approx(compiled(parse(text), a, 2.5), abs=1e-12)
    assert compiled(stable, 70.0, 1000.0).tolist() == [3, 0, 0]
    assert compiled(stable, 0.5, 1000.0).tolist() == [0, 0, 0]
