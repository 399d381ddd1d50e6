"""The first look at a study: its concentrations, each terminal fit, and its doses, samples and covariates."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from bootwise.core.numbers import in_percent
from bootwise.pk.nca.groups import Arms
from bootwise.pk.nca.parameters import SampledCourse
from bootwise.pk.nca.profiles import DoseProfiles
from bootwise.pk.nca.summaries import LIMITS, Reported, curve_points
from bootwise.resampling.binning import Bins
from bootwise.resampling.figures import Figure, Layer, Panel, Role, interval_rows
from bootwise.resampling.intervals.distribution import Findings

_MOST_PANELS, _MOST_DOSES, _MOST_ON_A_LINE = 12, 6, 30
_MOST_FITS, _FITS_IF_MANY, _SIDE, _MOST_SHEETS = 48, 12, 10, 10
"""Up to the first, each terminal fit has a panel. More are drawn small, on sheets that are `_SIDE` fits square."""


@dataclass(frozen=True, eq=False)
class FirstLook:
    profiles: DoseProfiles
    arms: Arms
    """The profiles that were analysed or, if none could be, all that have a sample."""
    ids: np.ndarray
    """Each subject's label."""
    units: Mapping[str, str]

    def titled(self, title: str, column: str) -> str:
        unit = {name.casefold(): unit for name, unit in self.units.items()}.get(column.casefold())
        return f"{title} ({unit})" if unit else title

    def concentrations(self, sparse: bool, with_predose: bool) -> list[Figure]:
        """A panel for each group and dose, on each scale. The logarithmic ones of an endpoint share their axes."""
        parts = list(self._by_dose())
        points = [curve_points(own, self.profiles.courses, with_predose) for _, own in parts[:_MOST_PANELS]]
        channels = [own.channel.iloc[0] for _, own in parts]
        panels: dict[bool, list[Panel]] = {False: [], True: []}
        for (title, _), own, channel in zip(parts, points, channels):
            panels[False].append(replace(self._course_panel(title, own, False, sparse), y_range=[0]))
            if (own.level > 0).any():
                alike = pd.concat([other.level for other, its in zip(points, channels) if its == channel])
                reach = [alike[alike > 0].min(), alike.max()]
                panel = self._course_panel(title, own, True, sparse)
                panels[True].append(replace(panel, x_range=[0, own.since.max()], y_range=reach))
        centre = "mean" if sparse else "median"
        caption = f"Each grey line is one profile. Where samples are at shared times, the blue line is their {centre}."
        if len(parts) > _MOST_PANELS:
            caption += f" These are the first {_MOST_PANELS} of {len(parts):,} groups."
        below = " A level below the limit is drawn at 0, and is not on a logarithmic axis."
        if len(parts) == 1:
            return [Figure("concentrations", "Concentrations", caption + below, panels[False] + panels[True])]
        return [
            Figure(f"concentrations{ending}", f"Concentrations, on a {scale} scale", caption + below, own)
            for own, ending, scale in ((panels[True], "-log", "logarithmic"), (panels[False], "", "linear"))
            if own
        ]

    def _by_dose(self) -> Iterator[tuple[str, pd.DataFrame]]:
        """Many different doses, as by weight, stay together unless they span a wide range."""
        columns = self.arms.every_column
        for _, own in self.arms.split(columns):
            doses, title = own.amount.fillna(0), self.arms.title(own, columns)
            classes = doses
            if doses.nunique() > min(_MOST_DOSES, max(len(own) / 2, 1)):
                classes = np.ceil(3 * doses.rank(pct=True)) if doses.max() > 2 * doses.min() else 0 * doses
            for _, part in own.groupby(classes):
                ends = dict.fromkeys(f"{end:.4g}" for end in part.amount.agg(["min", "max"]))
                dose = f"dose {' to '.join(ends)}" if part.amount.notna().any() and "dose " not in title.lower() else ""
                yield ", ".join(filter(None, [title, dose])), part

    def _course_panel(self, title: str, points: pd.DataFrame, logged: bool, sparse: bool) -> Panel:
        def shown(levels: pd.Series) -> np.ndarray:
            return np.asarray(levels.where(levels > 0) if logged else levels)

        drawn = points[points.level > 0] if logged else points
        layers = [Layer("specks", drawn.since.to_numpy(), drawn.level.to_numpy())]
        layers.append(_lines(drawn.index.to_numpy(), drawn.since.to_numpy(), drawn.level.to_numpy()))
        by_time = points.level.groupby(points.since)
        shared = by_time.size() >= (1 if sparse else max(points.index.nunique() / 2, 2))
        if by_time.size()[shared].sum() >= 0.8 * len(points):
            centre = (by_time.mean() if sparse else by_time.median())[shared]
            layers.append(Layer("line", centre.index.to_numpy(), shown(centre), "fit"))
        x_label, y_label = self.titled("Time after dose", "TIME"), self.titled("Concentration", "DV")
        return Panel(x_label, y_label, layers, title, log_y=logged)

    def whole_study(self) -> list[Figure]:
        """Every sample against the study's own time, if the profiles leave some out or lie at several times."""
        samples, doses, panels = self.profiles.samples, self.profiles.events.doses, []
        if not doses.clock.duplicated().any() and samples.clock.isin(self.arms.profiles.clock).all():
            return []
        labels, endpoint = self.profiles.events.labels, self.profiles.events.endpoint
        for _, own in list(samples.groupby("channel"))[: _MOST_PANELS // 2]:
            title = f"{endpoint} {labels[endpoint][own.row.iloc[0]]}" if endpoint and samples.channel.any() else ""
            for logged, part in ((False, own), (True, own[own.level > 0])):
                x, y = part.time.to_numpy(), part.level.to_numpy()
                layers = [_lines(part.clock.to_numpy(), x, y), Layer("specks", x, y)]
                axes = self.titled("Time", "TIME"), self.titled("Concentration", "DV")
                panels += [Panel(*axes, layers, title, log_y=logged)] if len(part) else []
        return [Figure("whole-study", "Every sample over the study", "Lines join a subject's samples.", panels)]

    def terminal_fits(self) -> list[Figure]:
        table = self.arms.profiles
        caption = "The line is the terminal fit, through the blue points. Grey points are not in it."
        sheets = []
        if len(table) > _MOST_FITS:
            starts = range(0, min(len(table), _MOST_SHEETS * _SIDE**2), _SIDE**2)
            sheets = [self._sheet(table.iloc[start : start + _SIDE**2], start) for start in starts]
            caption += f" These are the {_FITS_IF_MANY} poorest of {len(table):,} fits."
            table = table.sort_values("adjusted_r2", kind="stable").head(_FITS_IF_MANY)
        panels = [self._fit_panel(index, own) for index, own in table.iterrows()]
        return [
            Figure(f"terminal-fits-{k}", "Terminal fits", caption, panels[start : start + _MOST_PANELS])
            for k, start in enumerate(range(0, len(panels), _MOST_PANELS), 1)
        ] + sheets

    @cached_property
    def _varying(self) -> list[str]:
        return [name for name, labels in self.arms.labels.items() if labels.nunique() > 1]

    def _fit_panel(self, index: int, own: pd.Series) -> Panel:
        course, labels = self.profiles.courses[own.profile], self.arms.labels.loc[index, self._varying]
        times, levels, fitted, line = _terminal(course)
        role: Role = "failure" if _is_doubtful(own["flags"]) else "fit"
        layers = [
            Layer("points", times[~fitted], levels[~fitted], "reference"),
            Layer("estimates", times[fitted], levels[fitted], "fit"),
            Layer(
                "line",
                line[0],
                line[1],
                role,
                "Flagged: a poor fit, or much extrapolated" if role == "failure" else None,
            ),
        ]
        title = ", ".join([f"ID {self.ids[own.subject]}", *(f"{name} {level}" for name, level in labels.items())])
        words = f"Time after dose; t½ {own.half_life:.3g}, adj. R² {own.adjusted_r2:.2f}"
        words = words if fitted.any() else "Time after dose; no terminal fit"
        return Panel(words, self.titled("Concentration", "DV"), layers, title, log_y=bool(len(times)))

    def _sheet(self, table: pd.DataFrame, start: int) -> Figure:
        """Small fits in a grid, on one pair of axes, since a panel for each would take minutes to draw."""
        marks: dict[Role, list[np.ndarray]] = {
            role: [np.empty((2, 0))] for role in ("reference", "data", "fit", "failure")
        }
        height = math.ceil(len(table) / _SIDE)
        for place, (profile, flags) in enumerate(zip(table.profile, table["flags"])):
            times, levels, fitted, line = _terminal(self.profiles.courses[profile])
            if len(times) > 1:
                scale = _into_cell(times, levels, place % _SIDE, height - 1 - place // _SIDE)
                marks["reference"].append(scale(times[~fitted], levels[~fitted]))
                marks["data"].append(scale(times[fitted], levels[fitted]))
                marks["failure" if _is_doubtful(flags) else "fit"] += [scale(*line), np.full((2, 1), np.nan)]
        layers = [Layer("vertical", np.arange(1, _SIDE) - 0.5, role="faint")]
        layers.append(Layer("horizontal", y=np.arange(height) + 0.5, role="faint"))
        for role, parts in marks.items():
            x, y = np.hstack(parts)
            layers.append(Layer("line" if role in ("fit", "failure") else "specks", x, y, role))
        rows = [f"{start + 1 + _SIDE * k:,}" for k in reversed(range(height))]
        panel = Panel("", "Profile", layers, row_labels=rows, column_labels=[f"+{k}" for k in range(_SIDE)])
        caption = (
            f"Profiles {start + 1:,} to {start + len(table):,} of {len(self.arms.profiles):,}, as profiles.csv numbers "
            "them. Each is scaled to its cell, with a logarithmic height. A red line is flagged."
        )
        panels = [replace(panel, y_range=[-0.5, height - 0.5])]
        return Figure(f"small-fits-{start // _SIDE**2 + 1}", "Terminal fits, drawn small", caption, panels)

    def design(self) -> Figure:
        events, samples = self.profiles.events, self.profiles.samples
        doses = events.doses.join(events.rows.subject, on="row")
        given, taken = [own[own.subject.isin(samples.subject.unique()[:_MOST_ON_A_LINE])] for own in (doses, samples)]
        marks = [
            Layer("specks", given.time.to_numpy(), given.subject.to_numpy() + 1, "interval", "Dose"),
            Layer("points", taken.time.to_numpy(), taken.subject.to_numpy() + 1, "data", "Sample"),
        ]
        panels = [
            Panel(self.titled("Time", "TIME"), "Subject, in the file's order", marks),
            _histogram("Samples of a subject", samples.groupby("subject").size(), "Subjects"),
        ]
        if doses.subject.duplicated().any():
            panels.append(_histogram("Doses of a subject", doses.groupby("subject").size(), "Subjects"))
        if doses.amount.notna().any():
            panels.append(_histogram(self.titled("Dose", "AMT"), doses.amount.dropna(), "Doses"))
        caption = "When doses were given and samples taken, and how many."
        if samples.subject.nunique() > _MOST_ON_A_LINE:
            caption += f" The first panel has the first {_MOST_ON_A_LINE} subjects."
        return Figure("design", "Doses and samples", caption, panels)

    def covariates(self, covariates: Mapping[str, pd.Series]) -> list[Figure]:
        panels = []
        for name, values in list(covariates.items())[:_MOST_PANELS]:
            panel = _histogram(self.titled(name, name), values.dropna(), "Subjects")
            missing = f"{values.isna().sum():,} missing" if values.isna().any() else ""
            panels.append(replace(panel, title="; ".join(filter(None, [missing, panel.title]))))
        caption = "Each subject's first value."
        if len(covariates) > _MOST_PANELS:
            caption += f" These are the first {_MOST_PANELS} of {len(covariates):,} covariates."
        return [Figure("covariates", "Covariates", caption, panels, square=len(panels) == 1)] if panels else []


def ratio_figure(compared: Sequence[Reported], findings: Findings) -> Figure:
    shown = compared[: 2 * _MOST_PANELS]
    rows = [findings.rows[each.name] for each in shown]
    ours = 100 * np.array([[row[key] for row in rows] for key in ("estimate", "lower", "upper")], float)
    theirs = 100 * np.array([each.regulators_limits for each in shown]).T
    layers = [
        Layer("zone", 100 * np.array(LIMITS), role="reference"),
        Layer("vertical", [100], role="reference"),
        Layer("ranges", theirs, np.arange(len(shown))[::-1] - 0.2, "interval", "The verdict's 90% interval"),
        *interval_rows(ours, label=f"Bootstrap {100 * findings.rule.level:g}% interval"),
    ]
    notes = [f"{estimate} ({limits})" if limits else estimate for estimate, limits in map(in_percent, rows)]
    panel = Panel("Ratio (%)", "", layers, log_x=True, row_labels=[e.name for e in shown][::-1], row_notes=notes[::-1])
    return Figure("ratios", "Ratios", "The grey band is 80 to 125%. The figures are the bootstrap's.", [panel])


def _lines(groups: np.ndarray, x: np.ndarray, y: np.ndarray) -> Layer:
    """Join each point to the next of its group."""
    joined = np.flatnonzero(groups[1:] == groups[:-1])[:, None] + np.arange(2)
    return Layer("lines", x[joined], y[joined], "reference")


def _terminal(course: SampledCourse) -> tuple[np.ndarray, np.ndarray, np.ndarray, tuple[np.ndarray, np.ndarray]]:
    """The measurable samples' times and levels, which of them are in the fit, and the ends of its line."""
    fit, times = course.terminal, course.times[course.measurable]
    ends = np.array([fit.start, fit.end])
    fitted = np.arange(len(times)) >= len(times) - fit.points
    return times, course.levels[course.measurable], fitted, (ends, np.exp(fit.height - fit.rate * (ends - fit.end)))


def _into_cell(
    times: np.ndarray, levels: np.ndarray, across: int, up: int
) -> Callable[[np.ndarray, np.ndarray], np.ndarray]:
    low, span = levels.min(), math.log(levels.max() / levels.min()) or 1
    return lambda x, y: 0.76 * np.array([x / times[-1], np.log(y / low) / span]) + [[across - 0.38], [up - 0.38]]


def _is_doubtful(flags: str) -> bool:
    return not {"poor_fit", "extrapolated"}.isdisjoint(flags.split())


def _histogram(label: str, values: pd.Series, counted: str) -> Panel:
    """A bar for each of a few values, and otherwise bins."""
    if values.dtype == "category" or values.nunique() <= _MOST_DOSES:
        counts = values.value_counts().sort_index()
        edges = np.add.outer(np.arange(len(counts)), [-0.35, 0.35]).ravel()
        heights = np.column_stack([counts, 0 * counts]).ravel()[:-1]
        names = [level if isinstance(level, str) else f"{level:.4g}" for level in counts.index]
        return Panel(label, counted, [Layer("bars", edges, heights, "faint")], column_labels=names)
    bins = Bins.of(
        values.to_numpy(float), 30 if not (values % 1).any() and np.ptp(values) < 30 else int(np.log2(len(values))) + 2
    )
    return Panel(label, counted, [Layer("bars", bins.edges, bins.counts, "faint")], bins.off_the_scale)
