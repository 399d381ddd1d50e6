"""No table, page or figure has a value from a fit that did not converge."""

import re

import numpy as np
import pandas as pd
import pytest
from helpers import EXAMPLES, THEOPHYLLINE

import bootwise as bw


def test_a_group_that_did_not_converge_has_no_value_and_nor_has_what_is_derived_from_it(tmp_path):
    dose, noise = np.repeat(10.0 ** np.linspace(-2, 2, 8), 3), np.random.default_rng(1).normal(0, 1, (2, 24))
    y = np.r_[100 * dose / (1 + dose) + noise[0], 0.004 * dose**2 + noise[1]]
    data = pd.DataFrame({"drug": np.repeat(["good", "weak"], 24), "dose": np.tile(dose, 2), "y": y})
    options = {"by": "drug", "derive": "ratio = `weak:ec50` / `good:ec50`", "replicates": 39, "seed": 1}
    result = bw.bootstrap(data, bw.Curve("y ~ logistic4(dose)"), out=tmp_path / "run", **options)
    stopped = result.table().query("status == 'not_run'").estimate
    assert {"weak:ec50", "ratio"} <= set(stopped.index) and "good:ec50" not in stopped
    texts = [result.table("csv"), result.gather().save(result.folder).read_text()]
    texts += [(result.folder / name).read_text() for name in ("report.html", "figures/groups.svg")]
    assert not [
        value for value in stopped for text in texts if re.search(rf"(?<![\w.]){value:.5g}(?!\w)(?! ?[\d\n])", text)
    ]
    assert not (result.folder / "figures/residuals-2.svg").exists()
    assert "weak:ec50,no estimate," in texts[0] and "no estimate" in texts[-1]


def test_a_pk_fit_that_ran_out_of_time_has_no_values_and_no_figures(tmp_path):
    model = bw.PKModel.read(EXAMPLES / "infusion_four.toml", time_limit=1e-9)
    result = bw.bootstrap(None, model, replicates=0, out=tmp_path / "run")
    rows = [line for line in result.table("markdown").splitlines() if line.startswith("| ") and "**" not in line]
    assert len(rows) == 2 + len(result.table()) and all(row.endswith("| no estimate |") for row in rows[2:])
    page = (result.folder / "report.html").read_text() + result.table("markdown") + result.methods()
    with pytest.raises(bw.InputError, match="did not converge"):
        result.plot()
    assert str(int(result.summary()["fit"]["ofv"])) + "." not in page and "hrinkage" not in page and "<img" not in page


def test_a_comparison_says_which_models_are_not_at_a_minimum(theophylline):
    model = bw.PKModel.read(THEOPHYLLINE).starting_at(theophylline.table().estimate.to_dict())
    held = model.holding({"tvv": theophylline["tvv"].estimate}).text()
    for options, state in (({"evaluate": True}, "was only evaluated"), ({"time_limit": 1e-9}, "did not converge")):
        other = bw.bootstrap(EXAMPLES / "theophylline.csv", bw.PKModel.from_text(held, **options), replicates=0)
        text = " ".join(str(bw.compare(theophylline, other)).split())
        assert f"lowest AIC, by 2.00, but it {state}." in text
        assert ("did not converge" in text) == ("time_limit" in options)
