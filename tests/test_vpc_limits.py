"""Each row's own limit of quantification, and the columns by which a predictive check cannot be set out."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import pk_model
from pytest import approx
from scipy import stats

import bootwise as bw
from bootwise.nlme.simulation.assay import assay_range
from bootwise.pk.checks.censoring import with_censoring

BOLUS = "d/dt(central) = -tvcl * exp(eta) / 30 * central\nDV ~ lognormal(central / 30, sd)"
STREAM = """$PROBLEM
$INPUT {columns}
$DATA data.csv IGNORE=@
$SUBROUTINES ADVAN1 TRANS2
$PK
CL = THETA(1) * EXP(ETA(1))
V = 30
$ERROR
IPRED = LOG(A(1) / V)
Y = IPRED + THETA(2) * EPS(1)
{code}
$THETA 3 0.1
$OMEGA 0.09
$SIGMA 1 FIX
$ESTIMATION METHOD=1 LAPLACIAN INTERACTION MAXEVAL=0
"""


def studies():
    """Only the second study, whose limit is 1, has censored values."""
    rng, rows = np.random.default_rng(2), []
    for subject in range(1, 61):
        rate, study = 0.1 * np.exp(rng.normal(0, 0.3)), 1 + subject % 2
        about = (study, (0.01, 1.0)[study - 1], round(rng.uniform(50, 90), 1))
        rows.append((subject, 0, 100, np.nan, *about))
        rows += [(subject, t, 0, 100 / 30 * np.exp(rng.normal(-rate * t, 0.1)), *about) for t in (1, 12, 24)]
    data = pd.DataFrame(rows, columns=["ID", "TIME", "AMT", "DV", "STUDY", "LLOQ", "WT"])
    return data.assign(CENS=1 * (data.DV < data.LLOQ), DV=np.maximum(data.DV, data.LLOQ))


def evaluated(data, equations=BOLUS, tvcl=3, **options):
    model = pk_model(equations, {"tvcl": tvcl, "sd": 0.1}, "eta = 0.09", evaluate=True)
    return bw.bootstrap(data, model, replicates=0, **options)


def of_stream(data, code=""):
    data.assign(DV=np.log(data.DV)).to_csv("data.csv", index=False, na_rep=".")
    Path("run.mod").write_text(STREAM.format(columns=" ".join(data), code=code))
    return bw.bootstrap(None, bw.PKModel.read("run.mod"))


def lower_limits(result):
    fitted = result.analysis.fitted
    return assay_range(with_censoring(fitted.problem, fitted.optimum.point.natural))[0]


def test_each_study_is_censored_as_often_as_theory_says():
    found = evaluated(studies()).vpc(by="STUDY", edges=[0, 6, 18, 30], simulations=400, seed=1)
    rates = 0.1 * np.exp(0.3 * stats.norm.ppf((np.arange(999) + 0.5) / 999))
    chances = [
        stats.norm.cdf((np.log(limit * 0.3) + rates * time) / 0.1).mean() for limit in (0.01, 1) for time in (1, 12, 24)
    ]
    assert found.table("censored")["median"].tolist() == approx(chances, abs=1 / 30)
    assert found.summary()["p"] > 0.05


def test_the_npde_and_the_parametric_scheme_use_each_rows_limit():
    data, simulator = studies().dropna(), evaluated(studies()).analysis.fitted.simulator
    assert simulator.assay_range[0] == approx(np.log(data.LLOQ.to_numpy()))


@pytest.mark.parametrize("factor", [1, 1000])
def test_the_column_gives_each_rows_limit_in_any_unit(factor):
    data = studies()
    assert lower_limits(evaluated(data.assign(LLOQ=data.LLOQ * factor))) == approx(data.dropna().LLOQ.to_numpy())


def test_the_column_is_logged_where_dv_is():
    data, equations = studies(), BOLUS.replace("lognormal(central / 30", "normal(log(central / 30)")
    limits = lower_limits(evaluated(data.assign(DV=np.log(data.DV)), equations))
    assert limits == approx(np.log(data.dropna().LLOQ.to_numpy()))


def test_with_no_column_of_limits_a_study_does_not_take_anothers():
    data = studies().drop(columns="LLOQ")
    assert lower_limits(evaluated(data)).tolist() == np.where(data.dropna().STUDY == 2, 1, -np.inf).tolist()
    assert "column LLOQ" in evaluated(data.drop(columns="STUDY")).vpc(simulations=40).summary()["notes"][0]


def test_values_that_were_reported_below_the_limit_are_not_censored():
    assert np.isinf(lower_limits(evaluated(studies().assign(CENS=0, LLOQ=2)))).all()


@pytest.mark.parametrize(
    "code",
    [
        "IF (BLQ.EQ.1) THEN\nF_FLAG = 1\nY = PHI((LOG(QL) - IPRED) / THETA(2))\nENDIF",
        "L = 0\nIF (STUDY.EQ.1) L = LOG(0.01)\nIF (BLQ.EQ.1) F_FLAG = 1\nIF (BLQ.EQ.1) Y = PHI((L - IPRED) / THETA(2))",
        "IF (BLQ.EQ.1) THEN\nL = LOG(QL)\nF_FLAG = 1\nY = 1 - PHI((IPRED - L) / THETA(2))\nENDIF",
    ],
)
def test_a_stream_has_the_limit_that_its_m3_code_reads(cli, code):
    data = studies().rename(columns={"CENS": "BLQ", "LLOQ": "QL"})
    result = of_stream(data, code)
    assert lower_limits(result) == approx(np.log(data.dropna().QL.to_numpy()), abs=1e-6)
    with pytest.raises(bw.InputError, match="own outcome"):
        result.vpc(by="BLQ")


def test_a_number_in_the_code_is_every_rows_limit_unless_another_study_has_its_own(cli):
    data = studies().rename(columns={"CENS": "BLQ"}).drop(columns="LLOQ")
    one = "IF (BLQ.EQ.1) F_FLAG = 1\nIF (BLQ.EQ.1) Y = PHI((-0.1 - IPRED) / THETA(2))"
    assert lower_limits(of_stream(data.drop(columns="STUDY"), one))[(data.dropna().DV > 1).to_numpy()] == approx(-0.1)
    two = one + "\nIF (BLQ.EQ.1.AND.STUDY.EQ.1) Y = PHI((-4 - IPRED) / THETA(2))"
    assert (lower_limits(of_stream(data, two))[(data.dropna().STUDY == 1).to_numpy()] <= -4).all()


def with_outcomes():
    data = studies().assign(CENS=0, LLOQ=0)
    return data.assign(
        LNDV=np.log(data.DV).round(2),
        HIGH=1 * (data.DV > 1.5),
        BAND=pd.cut(data.DV, [0, 0.5, 2, 9], labels=["low", "middle", "high"]),
        PEAK=data.groupby("ID").DV.transform("max"),
        BEFORE=data.groupby("ID").DV.shift().fillna(0),
    )


@pytest.mark.parametrize("column", ["DV", "CENS", "LNDV", "HIGH", "BAND", "PEAK", "BEFORE"])
def test_a_column_that_follows_from_dv_cannot_group_the_observations(column):
    with pytest.raises(bw.InputError, match="own outcome"):
        evaluated(with_outcomes()).vpc(by=column)


def test_nor_can_it_be_the_axis_but_the_design_can():
    result = evaluated(with_outcomes())
    with pytest.raises(bw.InputError, match="own outcome"):
        result.vpc(x="LNDV")
    for column in ("TIME", "STUDY", "WT", "ID"):
        result.vpc(by=column, simulations=40)


@pytest.mark.parametrize("code", [np.nan, -99, -1])
def test_a_missing_covariate_is_a_group_of_its_own_and_on_no_axis(cli, code):
    data = studies().drop(columns=["CENS", "LLOQ"])
    result, known = of_stream(data.assign(WT=data.WT.mask(data.ID <= 15, code))), data[data.ID > 15].dropna()
    counts = result.vpc(by="WT", bins=1, percentiles=50, simulations=40).table().set_index("group")["count"]
    assert counts["missing"] == 45 and counts.index[0] == f"< {known.WT.quantile(1 / 3, 'higher'):g}"
    assert result.vpc(x="WT", simulations=40).summary()["left_out"] == 45
    relations = result.check(simulations=40).summary()["random_effects"]["covariates"]
    effects = result.analysis.fitted.diagnostics.effects[15:, 0]
    expected = stats.spearmanr(effects, known.groupby("ID").WT.first()).statistic
    assert [each["r"] for each in relations if each["covariate"] == "WT"] == approx([expected])


def test_the_prediction_errors_verdict_counts_every_bin():
    found = evaluated(studies().assign(CENS=0, LLOQ=0), tvcl=4).check(seed=1).summary()
    outside = sum(not each["lower"] <= each["percent"] <= each["upper"] for each in found["prediction_error"])
    assert outside > 1 and found["verdicts"]["prediction_error"].startswith(f"{outside} of the 3 observed")
    assert "more than chance explains" in found["verdicts"]["prediction_error"]
