import json
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
from helpers import EXAMPLES, THEOPHYLLINE
from pytest import approx

import bootwise as bw


def test_a_run_prints_its_design_and_writes_a_whole_folder(cli):
    done = cli("pk", THEOPHYLLINE, "-B", 60, "--out", "run", "--derive", "half_life = log(2) * tvv / tvcl")
    assert done.status == 0
    for phrase in ("12 units (ID", "60 attempted", "0 failed", "bias-corrected bootstrap", "tvcl (L/h)", "%RSE", "CV%"):
        assert phrase in done.out
    names = ["plan.toml", "inputs/theophylline.csv", "jackknife.csv", "report.html", "figures/replicates.svg"]
    assert all(Path("run", name).stat().st_size for name in names)
    replicates, people = pd.read_csv("run/replicates.csv"), pd.read_csv("run/individuals.csv")
    assert replicates.half_life.tolist() == approx(0.6931471805599453 * replicates.tvv / replicates.tvcl)
    assert people.ofv.sum() == approx(json.loads(Path("run/summary.json").read_text())["fit"]["ofv"])
    assert list(pd.read_csv("run/predictions.csv"))[:7] == ["ID", "TIME", "DV", "PRED", "IPRED", "IWRES", "CWRES"]


def test_json_is_the_summary_and_workers_change_nothing(cli):
    for workers in (1, 2):
        done = cli(
            "pk", THEOPHYLLINE, "-B", 400, "--seed", 5, "--workers", workers, "--out", workers, "--no-report", "--json"
        )
        assert done.out == Path(f"{workers}/summary.json").read_text()
    assert Path("1/replicates.csv").read_bytes() == Path("2/replicates.csv").read_bytes()


def test_a_saved_result_loads_whole(theophylline, tmp_path):
    loaded = bw.load(theophylline.save(tmp_path / "run", report=False))
    assert loaded.summary() == theophylline.summary()
    pd.testing.assert_frame_equal(loaded.replicates, theophylline.replicates, check_exact=True)
    pd.testing.assert_frame_equal(
        *(r.table(interval="bca", level=0.8) for r in (loaded, theophylline)), check_exact=True
    )
    assert len(loaded.plot().axes) == 7 and "tvcl" in repr(loaded) and "<table" in loaded._repr_html_()


@pytest.mark.parametrize(
    "words, message",
    [
        (["--level", 95], "level cannot be"),
        (["--interval", "bcaa"], "interval cannot be"),
        (["--start", "tvc=1"], "Did you mean 'tvcl'"),
        (["--start", "tvcl"], "NAME=VALUE"),
        (["--where", "ID = 1"], "=="),
        (["--strata", "TIME"], "one stratum"),
        (["--unit", "row"], "not independent"),
        (["--derive", "x = tvcll"], "Did you mean 'tvcl'"),
        (["--data", EXAMPLES / "theophyline.csv"], "Did you mean"),
        (["--evaluate", "-B", 5], "-B 0"),
    ],
)
def test_bad_input_has_status_2_and_leaves_nothing(cli, words, message):
    done = cli("pk", THEOPHYLLINE, *words)
    assert (done.status, done.out, list(Path().iterdir())) == (2, "", [])
    assert message in done.err


def test_a_folder_that_holds_anything_is_refused(cli):
    Path("mine").mkdir()
    Path("mine/notes.txt").write_text("keep")
    assert cli("pk", THEOPHYLLINE, "--out", "mine").status == 2
    assert [path.name for path in Path("mine").iterdir()] == ["notes.txt"]


@pytest.mark.parametrize("options", [[], ["--oral"], ["--compartments", 4, "--oral"]])
def test_a_starter_model_runs_and_is_never_overwritten(cli, options):
    assert cli("new", "mine", *options).status == 0
    assert cli("pk", "mine.toml", "--data", EXAMPLES / "theophylline.csv", "--evaluate", "--no-report").status == 0
    assert cli("new", "mine").status == 2


def test_help_imports_no_heavy_library():
    code = "import sys, bootwise.cli.registry; print({'numpy', 'pandas', 'numba', 'pydantic'} & set(sys.modules))"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "set()\n"
