"""A run of an earlier format shows the limits that it was saved with."""

import json
import shutil

import numpy as np
import pytest
from helpers import ROOT

import bootwise as bw

SAMPLES = [f"format_{number}/{name}" for number in (1, 2) for name in ("stat", "agree", "curve", "pk")]
SHOWN = ("status", "method", "lower", "upper", "p")


@pytest.mark.parametrize("sample", SAMPLES)
def test_a_report_repeats_the_saved_limits_and_another_level_has_references(tmp_path, sample):
    folder = shutil.copytree(ROOT / "tests" / sample, tmp_path / "run")
    saved, loaded = json.loads((folder / "summary.json").read_text()), bw.load(folder)
    for name, row in loaded.report().summary()["estimates"].items():
        assert [row.get(key) for key in SHOWN] == pytest.approx([saved["estimates"][name].get(key) for key in SHOWN])
    again = bw.run(folder / "plan.toml", workers=1)
    old, new = (each.table(interval="auto", level=0.8) for each in (loaded, again))
    assert old.method.tolist() == new.method.tolist()
    assert old[["lower", "upper"]].to_numpy() == pytest.approx(
        new[["lower", "upper"]].to_numpy(), rel=0.02, nan_ok=True
    )
    assert np.isfinite(old.lower).any()
