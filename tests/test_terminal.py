"""A table fits the terminal, and keeps its names and intervals whole."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from rich.cells import cell_len

from bootwise.report.terminal import blocks

HEADER = ["Result", "Estimate", "95% interval", "Asymptotic"]
ROWS = [["compound_12:bottom", "3.12", "-6.76 to 8.86", "-0.309 to 6.55"], ["ratio", "1.5", "1.2 to 1.9", "–"]]


def laid_out(header, rows, width):
    return [block.header + block.rows for block in blocks(header, rows, width)]


def test_a_table_that_fits_is_one_block():
    assert laid_out(HEADER, ROWS, 59) == [
        [
            "Result              Estimate   95% interval      Asymptotic",
            "compound_12:bottom      3.12  -6.76 to 8.86  -0.309 to 6.55",
            "ratio                    1.5     1.2 to 1.9               –",
        ]
    ]


def test_a_table_that_is_only_just_too_wide_closes_up():
    assert laid_out(HEADER, ROWS, 58)[0][1] == "compound_12:bottom     3.12  -6.76 to 8.86  -0.309 to 6.55"


def test_columns_that_do_not_fit_go_below_with_the_names():
    first, second = laid_out(HEADER, ROWS, 56)
    assert first[1] == "compound_12:bottom      3.12  -6.76 to 8.86"
    assert second[1] == "compound_12:bottom  -0.309 to 6.55"


def test_every_column_that_it_takes_to_name_a_row_is_repeated():
    rows = [["low", name, "1.00 to 2.00", "3.00 to 4.00"] for name in ("peak", "trough")]
    assert laid_out(["Regimen", "Name", "A", "B"], rows, 35)[1][2] == "low      trough  3.00 to 4.00"


@pytest.mark.parametrize(
    ("name", "lines"),
    [
        (
            'mean(y[arm == "drug"]) - mean(y[arm == "placebo"])',
            ['mean(y[arm == "drug"]) -', 'mean(y[arm == "placebo"])'],
        ),
        ("acetylsalicylic_acid_500mg:half_maximal", ["acetylsalicylic_acid_500mg:", "half_maximal"]),
    ],
)
def test_a_name_too_long_for_the_terminal_breaks_between_its_parts(name, lines):
    (block,) = blocks(["Result", "N"], [[name, "1"]], 31)
    assert [line[:28].rstrip() for line in block.rows] == lines


@given(
    st.lists(st.lists(st.text("ab_:薬 \n", max_size=120), min_size=4, max_size=4), min_size=1, max_size=3),
    st.integers(30, 110),
)
def test_no_line_is_too_wide_and_nothing_is_lost(rows, width):
    lines = [line for block in laid_out(["1", "2", "3", "4"], rows, width) for line in block]
    assert max(map(cell_len, lines)) <= width
    assert all(str(lines).count(letter) >= str(rows).count(letter) for letter in "ab薬")
