"""Python sees typed calls and results, a single fit has the tools, and the reference is that of the docstrings."""

import inspect
import json
import math
import runpy
import subprocess
import sys
import textwrap
from dataclasses import FrozenInstanceError
from pathlib import Path

import pytest
from helpers import EXAMPLES, ROOT, THEOPHYLLINE, theophylline_data
from pytest import approx

import bootwise as bw
from bootwise.tools.registry import TOOLS

MODEL = bw.PKModel.read(THEOPHYLLINE)
SCRIPT = """import bootwise as bw
model = bw.PKModel.read("model.toml", start={"tvka": 2})
result = bw.bootstrap(None, model, replicates=99, strata="arm", unit_of={"DV": "mg/L"})
lower: float = result["tvcl"].lower
best = bw.fit(None, model, where=["ID > 2"])
best.simulate("100", of="cl", set={"WT": 70}).table()
bw.compare(best, result, "folder", nested=True).save("folder")
result.forest(["cl"], vary={"WT": [50, 90]}).plot()
result.gather("earlier", show_labels=True).methods()
result.table("csv", level=0.9)
bw.Curve("y ~ logistic4(x)", unknowns={"y": [0.4]})
bw.bootstrap([1, 2], "mean", replicatez=99)  # call-arg
bw.bootstrap([1, 2], "mean", replicates="99")  # arg-type
bw.compare(best, result, nestd=True)  # call-overload
result.vpc(binz=5)  # call-arg
best.check(seeds="3")  # arg-type
result.summary(levle=0.9)  # call-arg
result["tvcl"].lowre  # attr-defined
result.check().methods()  # attr-defined
bw.PKModel.read("model.toml", methods="fo")  # call-arg
bw.bootstrp([1, 2], "mean")  # attr-defined
"""


@pytest.fixture(scope="module")
def best():
    return bw.fit(None, MODEL)


def test_mypy_finds_each_slip_in_a_script_and_nothing_else(tmp_path):
    (script := tmp_path / "script.py").write_text(SCRIPT)
    done = subprocess.run([sys.executable, "-m", "mypy", "src", script], cwd=ROOT, capture_output=True, text=True)
    errors = [line.partition("script.py:")[2] for line in done.stdout.splitlines() if ": error:" in line]
    found = [(int(error.partition(":")[0]), error.rpartition("[")[2].rstrip("]")) for error in errors if error]
    assert found == [(n, line.partition("# ")[2]) for n, line in enumerate(SCRIPT.splitlines(), 1) if "#" in line]


def test_a_result_is_reached_by_name():
    result = bw.bootstrap([4.1, 5.3, 2.2, 6.8, 5.0, 3.9], ["m = mean(x)", "s = sd(x)"], null={"m": 4}, seed=1)
    found, row = result["m"], result.table().loc["m"]
    assert found.estimate == approx(4.55) and (found.valid, found.status) == (9999, "ok")
    assert (found.se, found.bias, found.lower, found.upper, found.p) == tuple(
        row[["se", "bias", "lower", "upper", "p"]]
    )
    assert math.isnan(result["s"].p) and list(result) == ["m", "s"] and "m" in result and "x" not in result
    with pytest.raises(FrozenInstanceError):
        found.lower = 0
    with pytest.raises(KeyError, match="The choices are: m, s"):
        result["x"]


def test_a_fit_has_the_tools_of_a_run_with_no_replicates_and_is_not_fitted_again(best):
    run = bw.bootstrap(None, MODEL, replicates=0)
    assert best.outcome.analysis.fitted.found is best.fit
    for tool, options in {
        "vpc": {"simulations": 40},
        "check": {"simulations": 40},
        "simulate": {"regimen": "320", "of": "top = peak(conc, 0, 24)", "subjects": 20},
    }.items():
        ours, theirs = (getattr(each, tool)(seed=1, **options).summary() for each in (best, run))
        assert ours == theirs
    assert [axes.get_xlabel() for axes in best.plot().axes] == [axes.get_xlabel() for axes in run.plot().axes]


def test_a_fit_keeps_its_rows_whatever_becomes_of_the_table():
    data = theophylline_data()
    found = bw.fit(data, MODEL, where="ID > 2")
    data["DV"] = 1.0
    assert found.vpc(simulations=40).table("observed").DV.tolist() == found.predictions.DV.tolist()
    assert len(found.outcome.analysis.study.design.unit_labels) == 10


def test_fits_are_compared_by_their_own_criteria(best):
    held = bw.fit(None, MODEL.holding({"tvv": 36}))
    small, large = bw.compare(held, best, nested=True).summary()["models"]
    assert (best.aic, best.bic) == approx((best.ofv + 14, best.ofv + 7 * math.log(132)))
    assert (small["aic"], small["bic"], large["aic"]) == approx((held.aic, held.bic, best.aic))
    assert (large["test"]["df"], large["test"]["fall"]) == (1, approx(held.ofv - best.ofv))


def test_a_fit_with_weights_is_not_taken_for_one_without(best):
    weighted = bw.fit(None, MODEL, weights=[2] * 6 + [0] * 6)
    for use in (weighted.vpc, weighted.plot, lambda: weighted.bic, lambda: bw.compare(weighted, best)):
        with pytest.raises(bw.InputError, match="has weights"):
            use()


def test_a_comparison_is_saved_and_gathered_without_its_paths(cli):
    for name, formula in (("line", "y ~ a * x + b"), ("square", "y ~ a * x + b + c * x^2")):
        bw.bootstrap(EXAMPLES / "growth.csv", bw.Curve(formula), replicates=0, out=f"private/{name}", report=False)
    printed = json.loads(cli("compare", "private/line", "private/square", "--nested", "--json").out)
    folder = Path(printed.pop("folder"))
    assert folder == Path("private/square/follow-ups/compare")
    assert json.loads((folder / "summary.json").read_text()) == printed
    assert str(printed["models"][1]["aic"])[:8] in (folder / "models.csv").read_text()
    page = bw.load("private/square").gather().save("private/square").read_text(encoding="utf-8")
    assert "square has the lowest AIC" in page and "by the F test" in page and "private" not in page


@pytest.mark.parametrize("name", [*bw.__all__, *TOOLS])
def test_a_public_name_has_its_arguments_and_an_example(name):
    item = getattr(bw, name) if name in bw.__all__ else getattr(bw.Result, name)
    assert "\nExample:\n" in inspect.getdoc(item)
    if inspect.isfunction(item) or name in ("Agreement", "Curve", "Regression", "NCA", "PKModel", "Covariates"):
        called = item if inspect.isfunction(item) else getattr(item, "read", item.__init__)
        named = inspect.signature(called).parameters.keys() - {"self", "path"}
        assert [key for key in named if f"    {key}: " not in inspect.getdoc(item)] == []


def test_the_reference_is_that_of_the_docstrings():
    script = runpy.run_path(str(EXAMPLES / "python_page.py"))
    assert script["PAGE"].read_text(encoding="utf-8") == script["page"](), "Run python examples/python_page.py"


def test_the_examples_in_the_docstrings_run_in_order(cli):
    names = {"bw": bw}
    for name, item in runpy.run_path(str(EXAMPLES / "python_page.py"))["public"]().items():
        example = inspect.getdoc(item).partition("\n\nExample:\n")[2]
        assert example, name
        exec(textwrap.dedent(example), names)
