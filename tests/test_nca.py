"""Noncompartmental analysis, against closed forms, published output and plain least squares."""

import numpy as np
import pandas as pd
import pytest
from helpers import EXAMPLES, memory_file, theophylline_data
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx
from scipy import stats

import bootwise as bw
from bootwise.pk.nca.parameters import SampledCourse

K = 0.2
TIMES = np.array([1.0, 2, 4, 8, 12])


def run(data, by=None, where=None, replicates=0, **options):
    data = memory_file(data.replace(" / ", "\n")) if isinstance(data, str) else data
    return bw.bootstrap(data, bw.NCA(**options), by=by, where=where, replicates=replicates, seed=1, workers=1)


def table(result, name=None):
    return result.analysis.fitted.tables(result.findings())[name] if name else result.profiles


def said(result):
    summary = result.summary()
    return " ".join([*summary["notes"], *(note for row in summary["estimates"].values() for note in row["notes"])])


def subject(doses, times, levels, **labels):
    rows = [{"TIME": 0, "AMT": 100, "EVID": 1} | dose for dose in doses]
    rows += [{"TIME": t, "DV": level, "EVID": 0} for t, level in zip(times, levels)]
    return pd.DataFrame(rows).sort_values("TIME", kind="stable").assign(**{"ID": 1} | labels)


def bolus(times):
    """100 into a volume of 10."""
    return 10 * np.exp(-K * np.asarray(times))


def test_theophylline_has_winnonlins_values_and_students_limits():
    result = run(EXAMPLES / "theophylline.csv", route="oral", replicates=499)
    found = table(result)
    assert found.loc[0, ["auc_last", "auc_inf", "lambda_z"]].tolist() == approx([147.2347485, 214.9236316, 0.048456997])
    assert found.lambda_points.tolist() == [3, 4, 3, 3, 4, 7, 4, 6, 3, 3, 3, 3]
    assert found["flags"][0] == "extrapolated carry_over" and not found["flags"][1:].any()
    logs = np.log(found.auc_last)
    limits = np.exp(stats.t.interval(0.95, 11, logs.mean(), stats.sem(logs)))
    assert [result["auc_last"].lower, result["auc_last"].upper] == approx(limits, rel=0.02)
    assert result["tmax"].estimate == found.tmax.median()


@pytest.mark.parametrize(
    "duration, expected",
    [(None, [2.00989843640, 10.7493891829, 36.1720388189]), (0.25, [1.71936528998, 12.2839233534, 45.6514707465])],
)
def test_a_bolus_and_an_infusion_have_winnonlins_values(duration, expected):
    """The first subject of Kwan et al. (1976), and WinNonlin's output as NonCompart's validation quotes it."""
    time = [0.25, 0.5, 0.75, 1, 1.25, 2, 3, 4, 5, 6, 8]
    data = {
        "Subject": [1] * 11,
        "time": time,
        "conc": [1.5, 0.94, 0.78, 0.48, 0.37, 0.19, 0.12, 0.11, 0.08, 0.07, 0.05],
    }
    found = table(run(data, route="iv", dose=25, duration=duration))
    assert found.loc[0, ["auc_last", "cl", "vss"]].tolist() == approx(expected)


@given(st.lists(st.floats(0.01, 100), min_size=3, max_size=10), st.booleans())
def test_the_terminal_fit_is_that_of_a_plain_search(levels, is_bolus):
    y, t, fits = np.log(levels), np.arange(1.0, len(levels) + 1) ** 1.5, {}
    for n in range(3, len(y) - y.argmax() + is_bolus):
        if (line := stats.linregress(t[-n:], y[-n:])).slope < -1e-9:
            fits[n] = 1 - (1 - line.rvalue**2) * (n - 1) / (n - 2), -line.slope
    found = SampledCourse(t, np.array(levels), bolus=is_bolus).terminal
    if fits:
        n = max(n for n, (r2, _) in fits.items() if r2 >= max(fits.values())[0] - 1e-4)
        assert (found.points, found.rate) == (n, approx(fits[n][1]))
    else:
        assert not found.rate > 1e-9


@pytest.mark.parametrize("at_dose", [[], [0], [10], [0, 10]])
def test_a_bolus_has_its_closed_form_whatever_is_sampled_at_the_dose(at_dose):
    data = subject([{}], [*0 * np.array(at_dose), *TIMES], [*at_dose, *bolus(TIMES)])
    found = table(run(data))
    assert found.loc[0, ["c0", "auc_inf", "cl", "vz", "vss", "mrt"]].tolist() == approx([10, 50, 2, 10, 10, 5])


@pytest.mark.parametrize("doses", [[{"RATE": 50}], [{"DUR": 2}], [{"AMT": 50, "RATE": 50, "TIME": t} for t in (0, 1)]])
def test_an_infusion_has_its_closed_form_however_it_is_written(doses):
    times = np.append(np.linspace(0.05, 2, 40), [4, 8, 12])
    levels = 25 * (1 - np.exp(-K * np.minimum(times, 2))) * np.exp(-K * np.maximum(times - 2, 0))
    on_each_row = pd.DataFrame({"ID": 1, "TIME": times, "DV": levels, "Dose": 100, "Rate": 50})
    for data in (subject(doses, times, levels), on_each_row):
        assert table(run(data)).loc[0, ["cl", "vss"]].tolist() == approx([2, 10], rel=1e-3)


@pytest.mark.parametrize(
    "doses, start, options",
    [
        ([{"SS": 1, "II": 10}], 0, {}),
        ([{"ADDL": 19, "II": 10}], 190, {}),
        ([{"TIME": t} for t in range(0, 200, 10)], 190, {}),
        ([{}], 0, {"tau": 10}),
    ],
)
@pytest.mark.parametrize("times", [TIMES, TIMES[:4]], ids=["beyond", "short"])
def test_steady_state_has_its_closed_form_however_it_is_written(doses, start, options, times):
    gain = 1 / (1 - np.exp(-10 * K))
    found = table(run(subject(doses, start + times, gain * bolus(times)), route="iv", **options))
    assert found.loc[0, ["auc_tau", "cl", "vss", "ctrough", "cavg"]].tolist() == approx(
        [50, 2, 10, gain * bolus(10), 5]
    )
    assert np.isnan(found.auc_inf[0])


def test_first_and_repeated_doses_are_not_pooled_but_a_washed_out_dose_is_a_first():
    def study(gap):
        times, doses = np.append(TIMES[:4], 4 * gap + TIMES[:4]), gap * np.arange(5)
        levels = (bolus(times[:, None] - doses) * (times[:, None] > doses)).sum(axis=1)
        return run(subject([{"TIME": t} for t in doses], times, levels), route="iv")

    assert [study(10)[name].estimate for name in ("first:cl", "repeated:cl")] == approx([2, 2], rel=1e-3)
    assert table(study(100)).auc_inf.tolist() == approx([50, 50])


@pytest.mark.parametrize("word", ["BLQ", "<0.1", "< LLOQ", "0", "ND", "bql"])
def test_a_level_below_the_limit_is_zero_at_first_and_left_out_later(word):
    text = f"ID,TIME,DV / 1,Pre-dose,{word} / 1,1,{word} / 1,2,8 / 1,3,{word} / 1,4,2 / 1,5,NS / 1,6,1 / 1,8,{word}"
    found = table(run(text, route="oral"))
    assert found.auc_last[0] == approx(4 + 12 / np.log(4) + 2 / np.log(2))
    assert "blq_between" in found["flags"][0] and found.tlast[0] == 6
    assert table(run(text, route="oral", blq="zero")).auc_last[0] == approx(4 + 4 + 1 + 2 / np.log(2))


def test_cens_marks_a_level_below_the_limit_even_with_mdv():
    found = table(run("ID,TIME,DV,CENS,MDV / 1,1,0.5,1,1 / 1,2,4,0,0 / 1,3,4,0,0 / 1,4,0.5,1,0", route="oral"))
    assert found.auc_last[0] == 6


def test_samples_that_begin_long_after_the_dose_are_flagged():
    assert (
        "late_start" in table(run({"ID": [1] * 5, "TIME": 144 + TIMES, "DV": bolus(TIMES)}, route="oral"))["flags"][0]
    )


def test_names_with_units_are_found_between_tabs():
    assert run("Subject\tTime (h)\tConc [mg/L] / 1\t1\t2 / 1\t2\t2 / 1\t3\t2", route="oral")[
        "auc_last"
    ].estimate == approx(5)


def test_the_layout_of_a_file_changes_nothing():
    data = theophylline_data()
    doses = data[data.EVID == 1].set_index("ID").AMT
    samples = data[data.EVID == 0]
    raw = pd.DataFrame(
        {"Subject": samples.ID, "Time (h)": samples.TIME, "conc": samples.DV, "Dose": samples.ID.map(doses)}
    )
    expected = table(run(data, route="oral")).cl.tolist()
    for other in (raw, raw.sample(frac=1, random_state=1), data.sort_values("EVID"), data.drop(columns="EVID")):
        found = table(run(other))
        assert found.cl[found.ID.astype(int).argsort()].tolist() == approx(expected)


def test_each_mistake_is_queried_on_its_line():
    data = theophylline_data()
    data.loc[[5, 18], "DV"] = [0.1, -1]
    data.loc[29, "TIME"] = data.TIME[28]
    data.loc[38:47, "DV"] *= 1000
    data.loc[61:71, "DV"] = data.DV[49:60].to_numpy()
    result = run(data, route="oral")
    found = set(zip(*table(result, "queries")[["query", "line"]].T.to_numpy()))
    assert found >= {("before_dose", 2), ("jump", 6), ("negative", 19), ("same_time", 30), ("far_exposure", 39)}
    assert "(ID 5, 6; the first is row 51): a profile with just the same levels" in said(result)


def crossover(sequences, seed=1, each=6):
    rng, parts, logs = np.random.default_rng(seed), [], []
    for number, sequence in enumerate(np.repeat(sequences, each), 1):
        own = rng.normal(0, 0.4)
        for period, form in enumerate(sequence, 1):
            if period == 1 or number % 5:
                logs.append((number, period, form, own + 0.2 * period + rng.normal(0, 0.1)))
                parts.append(
                    subject([{}], TIMES, bolus(TIMES) * np.exp(logs[-1][3]), ID=number, PERIOD=period, FORM=form)
                )
    return pd.concat(parts, ignore_index=True), pd.DataFrame(logs, columns=["ID", "PERIOD", "FORM", "y"])


def anova(logs, effects=("ID", "PERIOD"), test="T"):
    logs = logs[logs.FORM.isin(["R", test])]
    x = np.column_stack([test == logs.FORM, np.ones(len(logs)), *(pd.get_dummies(logs[name]) for name in effects)])
    inverse, freedom = np.linalg.pinv(x), len(x) - np.linalg.matrix_rank(x)
    se = np.sqrt(np.sum((logs.y - x @ inverse @ logs.y) ** 2) / freedom * inverse[0] @ inverse[0])
    return np.exp([centre := inverse[0] @ logs.y, *stats.t.interval(0.9, freedom, centre, se)])


def regulators(result, name="ratio(auc_inf)"):
    row = result.summary()["estimates"][name]
    return [row["estimate"], row["asymptotic"]["lower"], row["asymptotic"]["upper"]]


@pytest.mark.parametrize("sequences", [["RT", "TR"], ["TRTR", "RTRT"], ["TRR", "RTR", "RRT"], ["R", "T"]])
def test_a_ratio_with_dropouts_is_the_anovas_and_is_drawn_within_sequences(sequences):
    data, logs = crossover(sequences)
    result = run(data, route="iv", compare="FORM", replicates=199)
    assert regulators(result) == approx(anova(logs, ("ID", "PERIOD") if len(sequences[0]) > 1 else ()))
    assert list(result.summary()["design"]["strata"]) == list(map(" ".join, sequences))
    lower, upper = regulators(result)[1:]
    assert ("NOT" in result.summary()["facts"]["Verdict"]) == (lower < 0.8 or upper > 1.25)


@pytest.mark.parametrize(
    "edit",
    [
        lambda data: data.drop(columns="PERIOD"),
        lambda data: data.assign(TIME=data.TIME + 168 * data.PERIOD),
        lambda data: data.assign(TIME=data.TIME + 168 * data.PERIOD).drop(columns="PERIOD"),
        lambda data: data.assign(EVID=4 * data.EVID, FORM=data.FORM.where(data.EVID == 1)).drop(columns="PERIOD"),
        lambda data: data[data.EVID == 0].sort_values(["TIME", "FORM"]),
    ],
)
def test_a_replicate_design_is_the_same_however_its_periods_are_written(edit):
    data, logs = crossover(["TRRT", "RTTR"], each=3)
    assert regulators(run(edit(data), route="iv", compare="FORM")) == approx(anova(logs))


def test_three_treatments_are_compared_in_pairs_and_one_order_has_no_period_effects():
    data, logs = crossover(["RTU", "TUR", "URT"], each=3)
    assert regulators(run(data, compare="FORM"), "U:ratio(cmax)") == approx(anova(logs, test="U"))
    data, logs = crossover(["RT"])
    result = run(data, compare="FORM", occasion="PERIOD")
    assert regulators(result) == approx(anova(logs, ["ID"])) and "no period effects" in said(result)


def test_a_replicate_is_the_analysis_of_the_subjects_that_it_drew():
    data, _ = crossover(["RT", "TR"], each=4)
    result = run(data, route="iv", compare="FORM", replicates=3)
    drawn = result.analysis.bootstrap.scheme.draw(range(2, 3), result.analysis.fitted).copies(0).units
    again = run(pd.concat(data[unit + 1 == data.ID].assign(ID=k) for k, unit in enumerate(drawn)), compare="FORM")
    assert result.distribution.ledger.values[2] == approx([again[name].estimate for name in result])


def test_a_dose_with_no_samples_is_listed_unless_where_took_them():
    data, _ = crossover(["RT", "TR"], each=2)
    data = data[(data.ID != 1) | (data.PERIOD == 1) | (data.EVID == 1)]
    assert table(run(data))["flags"].tolist()[:2] == ["", "few_samples"]
    assert table(run(data, where="PERIOD == 1")).auc_inf.notna().tolist() == [True] * 4


def test_things_that_are_measured_after_one_dose_have_their_own_results():
    drug = subject([{}], TIMES, bolus(TIMES))
    both = pd.concat([drug.assign(DVID=np.where(drug.EVID, None, "cp")), drug[1:].assign(DV=drug.DV / 2, DVID="met")])
    for result in (run(both, route="iv"), run(both.rename(columns={"DVID": "what"}), route="iv", by="what")):
        assert [result[name].estimate for name in ("cp:auc_inf", "met:auc_inf")] == approx([50, 25])
    assert run(both, route="iv", where='DVID == "met"')["cl"].estimate == approx(4)


def test_groups_can_be_doses_and_routes_can_differ():
    parts = [subject([{"AMT": a, "ROUTE": r}], TIMES, bolus(TIMES), ID=a) for a, r in ((100, "IV"), (200, "po"))]
    result = run(pd.concat(parts).fillna({"AMT": 0}), by="AMT")
    assert result.groups().AMT.tolist() == ["100", "200"] and table(result).route.tolist() == ["bolus", "oral"]


def test_a_batch_design_has_holders_variance():
    rng, weights, times = np.random.default_rng(3), np.array([[1, 3], [1.5, 2]]), np.array([[1, 4], [2, 8]])
    levels = rng.lognormal(0, 0.3, (2, 4, 1)) * rng.lognormal(0, 0.1, (2, 4, 2))
    rows = [(f"{b}{k}", times[b, j], levels[b, k, j]) for b, k, j in np.ndindex(levels.shape)]
    result = run(pd.DataFrame(rows, columns=["ID", "TIME", "DV"]), route="oral", sparse=True, replicates=199)
    shares = (levels * weights[:, None]).sum(axis=2)
    parts, area = shares.var(axis=1, ddof=1) / 4, shares.mean(axis=1).sum()
    limits = stats.t.interval(0.95, 3 * parts.sum() ** 2 / (parts**2).sum(), area, parts.sum() ** 0.5)
    row = result.summary()["estimates"]["auc_last"]
    assert [row["estimate"], row["asymptotic"]["lower"], row["asymptotic"]["upper"]] == approx([area, *limits])
    assert result.summary()["design"]["strata"] == {"1 4": 4, "2 8": 4}


def test_a_serial_design_needs_no_id_and_one_sample_at_a_time_gives_no_interval():
    data = pd.DataFrame({"time": np.tile(TIMES, 4), "arm": np.repeat(["a", "b"], 10)})
    data["conc"] = bolus(data.time) * np.repeat([0.9, 1.1, 1.8, 2.2], 5)
    result = run(data[:-1], route="iv", sparse=True, compare="arm", reference="a", replicates=99)
    assert result["a:auc_last"].estimate == approx(np.trapezoid(bolus([0, *TIMES]), [0, *TIMES]))
    assert [result[name].status for name in ("a:auc_last", "ratio(auc_last)")] == ["ok", "withheld"]
    assert result["ratio(cmax)"].estimate == approx(2)


def test_sparse_clinical_data_get_a_page_and_no_results(cli):
    done = cli("nca", EXAMPLES / "phenobarbital.csv", "--out", "look")
    assert not done.status and "no noncompartmental analysis" in done.out
    loaded = bw.load("look")
    assert not list(loaded) and {"whole-study", "covariates"} <= {figure.name for figure in loaded.figures()}
    assert not cli("replay", "look").status


def test_a_run_replays_and_its_page_names_no_subject(cli, tmp_path):
    data, _ = crossover(["RT", "TR"], each=2)
    data.assign(ID="MRN-77" + data.ID.astype(str)).rename(columns={"ID": "who"}).to_csv("be.csv", index=False)
    words = ["--column", "ID=who", "--compare", "FORM", "--reference", "FORM=R", "-B", 99, "--out", "be"]
    assert not cli("nca", "be.csv", *words).status
    page = (tmp_path / "be" / "report.html").read_text(encoding="utf-8")
    assert "Terminal fits" in page and "90% ANOVA" in page
    assert not any("MRN-77" in path.read_text(encoding="utf-8") for path in (tmp_path / "be").rglob("*.[hs][tv]*[lg]"))
    assert not cli("replay", "be").status


@pytest.mark.parametrize(
    "text, options, message",
    [
        ("who,TIME,DV / 1,1,1", {}, "--column ID=NAME"),
        ("ID,TIME,DV / 1,1,high", {}, "line 2: DV holds 'high'"),
        ("ID,TIME,DV,F / 1,1,1,a / 1,2,1,a / 1,3,1,a", {"compare": "F"}, "nothing to compare"),
        ("ID,TIME,DV", {"reference": "F=a"}, "names a level of --compare"),
        ("ID,TIME,DV", {"tau": -1}, "positive number"),
        ("ID,TIME,DV,OCC / 1,1,1,1 / 1,2,1,1 / 1,25,1,2 / 1,26,1,2", {"occasion": "OCC"}, "not the time since"),
        ("TIME,DV / " + " / ".join(f"{t},1" for t in range(1, 20)), {"sparse": True}, "planned times"),
        ("ID,TIME,AMT,DV,ADDL,II / 1,0,1,,1e9,1 / 1,1,,1,,", {}, "limit of 5,000,000 doses"),
    ],
)
def test_bad_input_is_refused_with_a_remedy(text, options, message):
    with pytest.raises(bw.InputError, match=message):
        run(text, **options)
