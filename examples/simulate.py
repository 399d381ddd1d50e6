"""Write the simulated example tables: python examples/simulate.py"""

from pathlib import Path

import numpy as np
import pandas as pd
from scipy.integrate import odeint


def drug_response(rng: np.random.Generator) -> pd.DataFrame:
    """The fall in blood pressure, mmHg, in eight patients."""
    return pd.DataFrame({"patient": [f"P{i}" for i in range(1, 9)], "response": rng.normal(6, 5, 8).round(1)})


def trial(rng: np.random.Generator) -> pd.DataFrame:
    arm = np.repeat(["drug", "placebo"], [14, 12])
    return pd.DataFrame(
        {"patient": range(1, 27), "arm": arm, "y": (rng.normal(2, 4, 26) + 5 * (arm == "drug")).round(1)}
    )


def retest(rng: np.random.Generator) -> pd.DataFrame:
    """A lesion's volume, mL, on two scans."""
    true = rng.lognormal(3, 0.4, 24)
    scans = {name: (true * rng.lognormal(bias, 0.08, 24)).round(1) for name, bias in (("scan1", 0), ("scan2", 0.03))}
    return pd.DataFrame({"subject": range(1, 25), **scans})


def features(rng: np.random.Generator) -> pd.DataFrame:
    """Image features at two visits, from very repeatable to mostly noise."""
    noise = {"volume": 0.1, "surface": 0.2, "sphericity": 0.5, "entropy": 0.4, "contrast": 0.9, "skewness": 1.6}
    table = {"subject": np.repeat(range(1, 21), 2), "visit": np.tile([1, 2], 20)}
    for name, sd in noise.items():
        table[name] = (10 + np.repeat(rng.normal(size=20), 2) + rng.normal(0, sd, 40)).round(3)
    return pd.DataFrame(table)


def growth(rng: np.random.Generator) -> pd.DataFrame:
    """Five cultures measured at each time."""
    x = np.repeat(np.arange(1, 11), 5)
    return pd.DataFrame({"x": x, "y": (0.8 * x**2 + 3 + rng.normal(0, 4, 50)).round(1)})


def dose_response(rng: np.random.Generator) -> pd.DataFrame:
    """Percent response in four wells at each dose, nM."""
    dose = np.repeat([0, 1, 3, 10, 30, 100, 300, 1000, 10000], 4)
    response = 5 + 90 * dose**1.2 / (60**1.2 + dose**1.2) + rng.normal(0, 5, len(dose))
    return pd.DataFrame({"dose": dose, "response": response.round(1)})


def saturable(rng: np.random.Generator) -> pd.DataFrame:
    """An intravenous bolus of 50, 200 or 800 mg, with vmax 40 mg/h, km 4 mg/L, v 30 L and a 12% error."""
    times, rows = np.array([0, 0.5, 1, 2, 4, 8, 12, 16, 24]), []
    for subject, dose in enumerate(np.repeat([50, 200, 800], 8), 1):
        vmax, v = np.array([40, 30]) * rng.lognormal(0, 0.25, 2)
        amount = odeint(lambda x, t, vmax, v: -vmax * x / (4 * v + x), dose, times, (vmax, v), rtol=1e-10, atol=1e-14)
        rows.append((subject, 0, dose, None))
        rows += [
            (subject, t, 0, float(f"{x / v * rng.lognormal(0, 0.12):.3g}")) for t, x in zip(times[1:], amount[1:, 0])
        ]
    return pd.DataFrame(rows, columns=["ID", "TIME", "AMT", "DV"])


def pkpd(rng: np.random.Generator) -> pd.DataFrame:
    """A drug (cl 3 L/h, v 30 L) that inhibits the production of a marker (base 100, kout 0.15/h, ic50 2 mg/L)."""
    times, rows = np.array([0, 1, 2, 4, 8, 12, 24, 36, 48]), []

    def slope(marker: float, time: float, dose: float, cl: float, v: float, base: float) -> float:
        return 0.15 * (base * 2 / (2 + dose / v * np.exp(-cl / v * time)) - marker)

    for subject, dose in enumerate(np.repeat([100, 400], 10), 1):
        cl, v, base = np.array([3, 30, 100]) * rng.lognormal(0, [0.25, 0.2, 0.15])
        marker = odeint(slope, base, times, (dose, cl, v, base), rtol=1e-10)[:, 0]
        rows.append((subject, 0, dose, None, None))
        for time, level in zip(times, marker):
            if 0 < time <= 24:
                rows.append(
                    (subject, time, 0, round(dose / v * np.exp(-cl / v * time) * rng.lognormal(0, 0.1), 3), "drug")
                )
            rows.append((subject, time, 0, round(level + rng.normal(0, 4), 1), "marker"))
    return pd.DataFrame(rows, columns=["ID", "TIME", "AMT", "DV", "WHAT"])


def infusion(rng: np.random.Generator) -> pd.DataFrame:
    """60 mg over an hour into four compartments: cl 12, v1 6; q and v 35 and 14, 7 and 40, 2 and 160; a 10% error."""
    times, rows = np.array([0, 0.25, 0.5, 1, 1.05, 1.1, 1.25, 1.5, 2, 3, 4, 6, 9, 12, 18, 24, 36, 48, 72, 120, 168]), []

    def slopes(x: np.ndarray, time: float, cl: float, v1: float) -> np.ndarray:
        flows = np.array([35, 7, 2]) * (x[0] / v1 - x[1:] / [14, 40, 160])
        return np.append(60 * (time < 1) - cl * x[0] / v1 - flows.sum(), flows)

    for subject in range(1, 25):
        cl, v1 = np.array([12, 6]) * rng.lognormal(0, 0.3, 2)
        central = odeint(slopes, np.zeros(4), times, (cl, v1), rtol=1e-10, atol=1e-12, tcrit=[1])[1:, 0]
        rows.append((subject, 0, 60, 60, None))
        rows += [(subject, t, 0, 0, float(f"{x / v1 * rng.normal(1, 0.1):.3g}")) for t, x in zip(times[1:], central)]
    return pd.DataFrame(rows, columns=["ID", "TIME", "AMT", "RATE", "DV"])


def assays(rng: np.random.Generator) -> pd.DataFrame:
    """Glucose, mg/dL, by the laboratory's method and by a meter that reads low at low values and high at high ones."""
    true = rng.uniform(50, 300, 60)
    laboratory, meter = true + rng.normal(0, 5, 60), 1.2 * true - 33 + rng.normal(0, 5, 60)
    return pd.DataFrame({"sample": range(1, 61), "laboratory": laboratory.round(), "meter": meter.round()}).astype(int)


def ratings(rng: np.random.Generator) -> pd.DataFrame:
    """A joint's range of motion, degrees, as three raters measured it."""
    true = rng.normal(120, 12, 30)
    raters = {
        name: (true + rng.normal(bias, 4, 30)).round() for name, bias in (("first", 0), ("second", 4), ("third", -2))
    }
    return pd.DataFrame({"patient": range(1, 31), **raters}).astype(int)


def monitors(rng: np.random.Generator) -> pd.DataFrame:
    """Cardiac output, L/min, by two methods at three to six times in each patient."""
    patient = np.repeat(np.arange(20), rng.integers(3, 7, 20))
    true = rng.normal(5.5, 1, 20)[patient] + rng.normal(0, 0.5, len(patient))
    own = rng.normal(0, 0.35, (2, 20))[:, patient] + rng.normal(0, 0.25, (2, len(patient)))
    return pd.DataFrame({"patient": patient + 1, "catheter": true + own[0], "doppler": true + 0.3 + own[1]}).round(2)


def _logistic(dose: np.ndarray, bottom: float, top: float, ec50: float, hill: float) -> np.ndarray:
    return bottom + (top - bottom) * dose**hill / (ec50**hill + dose**hill)


def potency(rng: np.random.Generator) -> pd.DataFrame:
    """A reference batch and a test batch that is 60% as potent, at eight doses, nM, in triplicate."""
    dose, ec50 = np.tile(np.repeat(3.0 ** np.arange(8), 3), 2), np.repeat([40, 40 / 0.6], 24)
    response = (_logistic(dose, 5, 95, ec50, 1.1) + rng.normal(0, 4, 48)).round(1)
    return pd.DataFrame({"batch": np.repeat(["reference", "test"], 24), "dose": dose, "response": response})


def standards(rng: np.random.Generator) -> pd.DataFrame:
    """An immunoassay's standards, pg/mL, in duplicate. The optical density has a CV of 4%."""
    conc = np.repeat([0, *(2000 / 2.5 ** np.arange(7)[::-1])], 2)
    return pd.DataFrame(
        {"conc": conc.round(1), "od": (_logistic(conc, 0.06, 2.8, 450, 1.1) * rng.normal(1, 0.04, 16)).round(3)}
    )


def unknowns(rng: np.random.Generator) -> pd.DataFrame:
    """Four samples on the same plate, in duplicate. The last reads above the curve's plateau."""
    od = np.repeat([*_logistic(np.array([25, 180, 900]), 0.06, 2.8, 450, 1.1), 3.6], 2) * rng.normal(1, 0.04, 8)
    return pd.DataFrame({"sample": np.repeat(["S1", "S2", "S3", "S4"], 2), "od": od.round(3)})


def crossover(rng: np.random.Generator) -> pd.DataFrame:
    """Two tablets of 100 mg in 16 subjects, ng/mL, as a laboratory reports them."""
    times, rows = np.array([0, 0.5, 1, 2, 3, 4, 6, 8, 12, 24, 36]), []
    for subject, size in enumerate(rng.lognormal(5, 0.3, 16), 1):
        for period, form in enumerate(["RT", "TR"][subject % 2], 1):
            levels = size * (np.exp(-0.15 * times) - np.exp(-rng.lognormal(0.2, 0.2) * times))
            levels *= rng.lognormal(0, 0.12) * rng.lognormal(0, 0.07, len(times))
            rows += [(subject, period, form, 100, t, round(c, 1) if c >= 1 else "BLQ") for t, c in zip(times, levels)]
    return pd.DataFrame(rows, columns=["subject", "period", "form", "dose", "time", "conc"])


def mice(rng: np.random.Generator) -> pd.DataFrame:
    """One sample from each mouse, with three of each sex at each time."""
    time, sex = np.tile(np.repeat([0.5, 1, 2, 4, 8, 24], 3), 2), np.repeat(["female", "male"], 18)
    levels = np.where(sex == "male", 30, 45) * (np.exp(-0.2 * time) - np.exp(-2 * time)) * rng.lognormal(0, 0.25, 36)
    return pd.DataFrame({"animal": range(1, 37), "sex": sex, "time": time, "conc": levels.round(2)})


def survival(rng: np.random.Generator) -> pd.DataFrame:
    """Months to death in a trial at three sites. The drug has a hazard ratio of 0.6."""
    arm, site, age = np.tile(["drug", "placebo"], 90), rng.integers(1, 4, 180), rng.normal(62, 9, 180).round()
    death = rng.weibull(1.2, 180) * 18 * np.exp((0.51 * (arm == "drug") - 0.03 * (age - 62) + 0.2 * (site - 2)) / 1.2)
    end = rng.uniform(12, 42, 180)
    months = np.minimum(death, end).round(1)
    return pd.DataFrame({"arm": arm, "site": site, "age": age.astype(int), "months": months, "died": 1 * (death < end)})


def mortality(rng: np.random.Generator) -> pd.DataFrame:
    """Larvae that died, of 20 at each dose. The LD50 is 6."""
    dose = 2 ** np.arange(6)
    return pd.DataFrame({"dose": dose, "dead": rng.binomial(20, _logistic(dose, 0, 1, 6, 1.6)), "n": 20})


def _grid(cells: list[object]) -> pd.DataFrame:
    """Fill a 96-well plate, column by column."""
    wells = np.array([*cells, *[None] * (96 - len(cells))], object).reshape(12, 8).T
    return pd.DataFrame(wells, list("ABCDEFGH"), range(1, 13))


if __name__ == "__main__":
    for seed, make in enumerate(
        [
            drug_response,
            trial,
            retest,
            features,
            growth,
            dose_response,
            saturable,
            pkpd,
            infusion,
            assays,
            ratings,
            monitors,
            potency,
            standards,
            unknowns,
            crossover,
            mice,
            survival,
            mortality,
        ]
    ):
        make(np.random.default_rng(seed)).to_csv(Path(__file__).with_name(f"{make.__name__}.csv"), index=False)
    known, others = (pd.read_csv(Path(__file__).with_name(name)) for name in ("standards.csv", "unknowns.csv"))
    _grid([*known.od, *others.od]).to_csv(Path(__file__).with_name("plate.csv"))
    _grid([*known.conc, *others["sample"]]).to_csv(Path(__file__).with_name("layout.csv"))
