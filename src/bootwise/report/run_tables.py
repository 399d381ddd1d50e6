"""A run's estimates as its page gives them: each once, the main ones first."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace

from bootwise.core.numbers import in_percent, percent, two_digits
from bootwise.report.by_group import grouping, in_one_cell
from bootwise.report.sections import Grid, Section, Summary
from bootwise.report.verdict import ratios
from bootwise.report.view import judges_many, meeting_grid, page_row, with_infinities

_WHOLE, _HEADLINE = 40, 15
"""A table of more rows than the first opens the page with only the second, which keeps the figure near."""
_MOST_ROWS, _MOST_ACROSS, _OTHERS = 6000, 4, "The other results"
_CUT = f"The page stops at {_MOST_ROWS:,} rows. summary.json has them all."
_ERRORS, _DETAILS = ("SE", "%RSE"), ("Asymptotic", "Infinite replicates", "Valid replicates")


@dataclass(frozen=True)
class RunTables:
    """`summary` is `without_failed_fits`."""

    summary: Summary
    main: Grid | None
    others: list[Section]
    in_brackets: bool = False
    """Whether each estimate shares a cell with its interval, which leaves no room for its error."""

    @classmethod
    def of(cls, summary: Summary) -> "RunTables":
        rows, coefficients = summary["estimates"], set(ratios(summary).values())
        logarithms = {name: None for name in rows if name in coefficients or coefficients and _is_intercept(name)}
        first = {name: row for name, row in rows.items() if name not in logarithms}
        last = _listed("The coefficients, which are logarithms", summary, logarithms)
        grid = _by_group({**summary, "estimates": first})
        count = len(grid.rows if grid else first)
        cut = count if count <= _WHOLE else _HEADLINE
        if judges_many(summary) and count > cut:
            every = _rest("Every result", grid, 0) if grid else _listed("Every result", summary, first)
            return cls(summary, meeting_grid(summary, _HEADLINE), [every, last], True)
        if grid:
            return cls(summary, replace(grid, rows=grid.rows[:cut]), [_rest(_OTHERS, grid, cut), last], True)
        return cls(summary, _grid(summary, list(first)[:cut]), [_listed(_OTHERS, summary, list(first)[cut:]), last])

    @property
    def remarks(self) -> list[str]:
        """What it takes to read the main table."""
        level, rest = percent(self.summary["interval"]["level"]), self.others[0]
        brackets = [f"Each estimate has its {level} interval in brackets."] if self.in_brackets else []
        return brackets + ([] if rest.is_empty else [f"More is below, under “{rest.heading}”."])

    def details(self) -> Section:
        """Give what the replicates show of each result, beyond its interval."""
        summary, rows = self.summary, []
        for name, row in list(summary["estimates"].items())[:_MOST_ROWS]:
            cells, errors = page_row(name, row, summary), row["monte_carlo_error"]
            rows.append(
                {key: cells[key] for key in ("Result", *(_ERRORS if self.in_brackets else ()), *_DETAILS)}
                | {
                    "Bootstrap bias": two_digits(with_infinities(row)["bias"]),
                    "Error of the bias": two_digits(errors["mean"]),
                    "Error of the lower limit": two_digits(errors["lower"]),
                    "Error of the upper limit": two_digits(errors["upper"]),
                    "Limit at the last replicate": "yes" if row["tail_limited"] else "",
                }
            )
        lead = (
            "Each error is how far that number would move with another seed, as a standard deviation. More replicates "
            "make it smaller. They do not make the study larger, or the intervals narrower."
        )
        if any(row["asymptotic"] for row in summary["estimates"].values()):
            lead += " The asymptotic interval is the large-sample formula's, and uses no replicate."
        if any(row["infinite_replicates"] for row in summary["estimates"].values()):
            lead += " Replicates that were infinite are ranked with the others."
        return Section("Bias, Monte Carlo error and asymptotic intervals", grid=Grid.of(rows), lead=lead, role="record")


def _is_intercept(name: str) -> bool:
    return name.rpartition(":")[2] == "intercept"


def _rest(heading: str, grid: Grid, start: int) -> Section:
    lead = _CUT if len(grid.rows) > _MOST_ROWS else ""
    return Section(heading, grid=replace(grid, rows=grid.rows[start:_MOST_ROWS]), lead=lead)


def _listed(heading: str, summary: Summary, names: Collection[str]) -> Section:
    lead = _CUT if len(names) > _MOST_ROWS else ""
    return Section(heading, grid=_grid(summary, list(names)[:_MOST_ROWS]), lead=lead)


def _grid(summary: Summary, names: Iterable[str]) -> Grid:
    """The interval stands next to its estimate."""
    rows = [_cells(name, summary) for name in names]
    keys = [key for key in (rows[0] if rows else ()) if key not in _DETAILS]
    keys.sort(key=lambda key: key not in ("Result", "Estimate") and not key.endswith("interval"))
    return Grid.of([{key: row[key] for key in keys} for row in rows])


def _cells(name: str, summary: Summary) -> dict[str, str]:
    """A ratio of exposures is in percent to one decimal, as in its figure and in the manuscript's table."""
    row = with_infinities(summary["estimates"][name])
    cells = page_row(name, row, summary)
    if name not in summary.get("nca", {}).get("ratios", ()) or row["status"] != "ok":
        return cells
    estimate, limits = in_percent(row)
    numbers = {"Estimate": estimate, f"{percent(row['level'])} interval": limits, "SE": two_digits(100 * row["se"])}
    return cells | numbers | {"Result": f"{cells['Result']} (%)"}


def _by_group(summary: Summary) -> Grid | None:
    """Set groups against results, if that holds them all. Whichever are fewer make the columns."""
    rule, rows = summary["interval"], summary["estimates"]
    if not summary["replicates"]["attempted"] or rule["null"] is not None:
        return None
    column, names = grouping(summary)
    titles = {key: _title(key, rows[name]) for own in names.values() for key, name in own.items()}
    whole = sum(map(len, names.values())) == len(rows) and "permutation" not in summary
    if not whole or min(len(names), len(titles)) > _MOST_ACROSS or len(names) < 2:
        return None
    cells = [
        [in_one_cell(with_infinities(rows[own[key]])) if key in own else "" for key in titles] for own in names.values()
    ]
    if len(titles) <= len(names):
        return Grid([column, *titles.values()], [[level, *own] for level, own in zip(names, cells)])
    header = ["Result", *(f"{column} {level}" for level in names)]
    return Grid(header, [[title, *own] for title, own in zip(titles.values(), zip(*cells))])


def _title(name: str, row: Summary) -> str:
    return " ".join(filter(None, [name, row["label"], row["unit"] and f"({row['unit']})"]))
