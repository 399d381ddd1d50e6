"""The studies of pk.py that bootwise simulates itself, at the starting values of their models."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

import bootwise as bw
from bootwise.nlme.simulation.simulate import simulate
from bootwise.tables.source import Source


def _turnover(rng: np.random.Generator) -> Iterator[dict[str, float]]:
    """32 subjects on 1.5 mg/kg. One in three is also sampled during absorption."""
    late = [24, 36, 48, 72, 96, 120]
    for subject in range(1, 33):
        own = {"ID": subject, "WT": round(rng.normal(70, 12))}
        early = [0.5, 1, 2, 3, 6, 9, 12] if subject % 3 == 1 else []
        yield own | {"TIME": 0, "EVID": 1, "AMT": 1.5 * own["WT"], "DVID": 1}
        for time, kind in sorted([(time, 1) for time in early + late] + [(time, 2) for time in [0, *late, 144]]):
            yield own | {"TIME": time, "EVID": 0, "AMT": 0, "DVID": kind}


def _friberg(rng: np.random.Generator) -> Iterator[dict[str, float]]:
    """45 subjects, each with known PK, a three-hour infusion, and counts before it and on four later days."""
    for subject in range(1, 46):
        own = {"ID": subject} | dict(zip(["CL", "VC", "VP"], np.round([280, 300, 750] * rng.lognormal(0, 0.3, 3))))
        yield own | {"TIME": 0, "EVID": 1, "AMT": 360, "RATE": 120}
        for day in [0, *np.sort(rng.choice(np.arange(4, 24), 4, replace=False))]:
            yield own | {"TIME": 24 * day, "EVID": 0, "AMT": 0, "RATE": 0}


DESIGNS = {"turnover": _turnover, "friberg": _friberg}


def write_study(case: str, model: bw.PKModel, path: Path) -> None:
    """Simulate the case's one study, and write it with four significant digits."""
    rows = pd.DataFrame(DESIGNS[case](np.random.default_rng(1)))
    rows["DV"] = np.where(rows["EVID"] == 0, 1.0, np.nan)
    problem = model.problem(model.text_form.select(Source(rows), None).table)
    study = simulate(problem.model, problem.records, [{}], seed=1)
    rows.loc[study.rows, "DV"] = study.responses[0]
    rows.to_csv(path, index=False, na_rep=".", float_format="%.4g")
