import numpy as np
import pytest
from helpers import THEOPHYLLINE, fitted, memory_file, theophylline_data
from pytest import approx

import bootwise as bw

TEXT = THEOPHYLLINE.read_text(encoding="utf-8")


def model(old="", new=""):
    assert old in TEXT
    return bw.PKModel(memory_file(TEXT.replace(old, new, 1), "model.toml"))


def changed(row, **values):
    data = theophylline_data().astype(object)
    for column, value in values.items():
        data.loc[row, column] = value
    return data


@pytest.mark.parametrize(
    "old, new, message",
    [
        ("exp(eta_cl)", "exp(eta_cll)", "'eta_cll' is not defined. Did you mean 'eta_cl'"),
        ("exp(eta_cl)", "exp(eta_cl) * WTT", "Did you mean 'WT'"),
        ("exp(eta_ka)", "exp(eta_ka) * v", "'v' is used before its definition"),
        ("exp(eta_v)", "exp(eta_v))", r"Cannot read '\)'"),
        ("DV ~ normal", "DV ~ nromal", "Did you mean 'normal'"),
        ("DV ~", "lag(gut) = 1\nDV ~", "'gut' has no d/dt line"),
        ("DV ~", "tvcl = 1\nDV ~", "already a parameter"),
        ("lower = 0", "lowr = 0", "Did you mean 'lower'"),
        ("lower = 0", "lower = 99", "outside its bounds"),
        ("[random]", "spare = 1\n[random]", "'spare' has no effect"),
        ("[random]", "[random", "not valid TOML"),
    ],
)
def test_a_wrong_model_names_its_cause(old, new, message):
    with pytest.raises(bw.InputError, match=message):
        fitted(theophylline_data(), model(old, new))


def test_an_error_gives_the_line_of_the_file():
    line = TEXT[: TEXT.index("exp(eta_cl)")].count("\n") + 1
    with pytest.raises(bw.InputError, match=f"model.toml, line {line}:"):
        model("exp(eta_cl)", "exp(eta_cll)")


@pytest.mark.parametrize(
    "row, values, message",
    [
        (0, {"AMT": -1}, "row 1: AMT is negative"),
        (0, {"ADDL": 2}, "row 1: ADDL needs a positive II"),
        (0, {"CMT": 3}, "row 1: the model has no compartment '3'"),
        (0, {"CMT": "centrl"}, "Did you mean 'central'"),
        (0, {"RATE": -2}, "row 1: RATE is -2, but the model gives no duration"),
        (4, {"TIME": 0.1}, "row 5: TIME falls"),
        (4, {"TIME": np.nan}, "row 5: TIME is missing"),
        (4, {"AMT": 5}, "row 5: this row has an AMT"),
        (4, {"DV": "BLQ"}, "row 5: DV holds 'BLQ'.*CENS"),
        (30, {"ID": 1}, "row 31: ID 1 returns after other IDs. It began on row 1"),
    ],
)
def test_an_impossible_record_is_refused_with_its_row(row, values, message):
    with pytest.raises(bw.InputError, match=message):
        fitted(changed(row, **values), model())


def test_a_missing_covariate_is_never_zero():
    with pytest.raises(bw.InputError, match="row 4: WT is missing"):
        fitted(changed(3, WT=np.nan), model("exp(eta_v)", "exp(eta_v) * WT / 70"))


def test_a_proportional_error_before_the_drug_arrives_is_explained():
    with pytest.raises(bw.InputError, match="row 2: .* standard deviation is 0.*TIME > 0"):
        fitted(theophylline_data(), model("add_sd)", "add_sd * central)"))


def test_where_selects_observations_and_keeps_doses():
    data = changed(4, DV="BLQ")
    result = bw.bootstrap(data, model(), where='DV != "BLQ" and ID != 2', replicates=0)
    assert result.summary()["design"]["rows_left_out"] == {"where": 12, "subject with no observation": 1}
    assert result.summary()["fit"]["ofv"] == approx(fitted(data.drop(index=4).query("ID != 2"), model()).fit["ofv"])


def test_a_text_covariate_equals_its_indicator():
    data = theophylline_data().assign(SIZE=lambda rows: np.where(rows.WT > 70, "large", "small"))
    by_text = fitted(data, model("exp(eta_v)", 'exp(eta_v) * (1.2 if SIZE == "large" else 1)'))
    assert by_text.fit["ofv"] == approx(fitted(data, model("exp(eta_v)", "exp(eta_v) * 1.2^(WT > 70)")).fit["ofv"])
