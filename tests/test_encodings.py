"""Unicode and Western European text needs no option, and --encoding serves the rest."""

import json
import math
import random
from pathlib import Path

import pandas as pd
import pyreadstat
import pytest
from helpers import memory_file, read_table

import bootwise as bw
from bootwise.tables.source import Source

WESTERN = ["Größe", "âge", "cœur", "año", "pressão", "høyde", "età", "µg/L", "°C", "m²", "±SD", "€", "‰", "1–2", "it’s"]
OTHERS = {"cp1250": "stężenie", "cp1251": "Доза", "cp1253": "δόση", "cp932": "濃度", "mac_roman": "Größe"}
COMMENTS = [
    ("cp932", "表示　能力、（予測）①"),
    ("cp932", "ソ"),
    ("euc_jp", "分布容積"),
    ("gbk", "清除率"),
    ("big5", "分佈體積"),
]
COMMENTS += [
    ("cp949", "청소율"),
    ("cp1251", "Ѓ Клиренс"),
    ("cp1250", "poločas ť"),
    ("cp850", "über"),
    ("mac_roman", "Åçè"),
]


@pytest.mark.parametrize("encoding", ["cp1252", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"])
def test_small_tables_are_decoded_with_no_option(encoding):
    rng = random.Random(1)
    for word in WESTERN + list(OTHERS.values()) * (encoding != "cp1252"):
        rows = [["id", "dose", "arm"], *([str(i), f"{rng.random():.2f}", "a"] for i in range(rng.choice([2, 9, 400])))]
        rng.choice([rows[0], rows[-1]])[2] = word
        text = "".join(map("{}\n".format, map(rng.choice(",;\t").join, rows)))
        assert memory_file(text.encode(encoding)).table_text() == text


@pytest.mark.parametrize("encoding, word", OTHERS.items())
def test_another_code_page_is_asked_for_and_then_read(encoding, word):
    content = f"{word},y\n1.5,2\n3,4\n".encode(encoding)
    with pytest.raises(bw.InputError, match="--encoding"):
        read_table(content, word).numbers(word)
    assert read_table(content, word, encoding=encoding).numbers(word).tolist() == [1.5, 3]


def test_the_encoding_finds_labels_and_is_kept_for_a_replay(cli):
    Path("d.csv").write_bytes("arm,y\nдоза,1\nдоза,2\nдоза,6\nb,4\n".encode("cp1251"))
    words = ["stat", "d.csv", "--of", 'm = mean(y[arm == "доза"])', "-B", 20, "--no-report", "--json"]
    assert "--encoding" in cli(*words).err
    assert json.loads(cli(*words, "--encoding", "cp1251", "--out", "run").out)["estimates"]["m"]["estimate"] == 3
    assert cli("replay", "run").status == 0
    assert "is not known" in cli(*words, "--encoding", "russian").err
    assert "is not in utf-8" in cli(*words, "--encoding", "utf-8").err


def test_a_named_encoding_drops_the_byte_order_mark():
    assert read_table("x\n1\n2\n".encode("utf-8-sig"), "x", encoding="utf-8").numbers("x").tolist() == [1, 2]


def test_the_encoding_serves_a_control_stream():
    stream = (
        "$PROB\n$INPUT ID DV SITE=DROP\n$DATA d.csv IGNORE=(SITE.EQ.Омск)\n$PRED\nY=THETA(1)+ETA(1)+EPS(1)\n"
        "$THETA 1\n$OMEGA 1\n$SIGMA 1\n"
    )

    source = Source(memory_file("1,2,Омск\n2,3,Тула\n3,4,Тула\n".encode("cp1251")), encoding="cp1251")
    model = bw.PKModel(memory_file(stream + "$EST METHOD=1\n", "run.mod"))
    assert model.stream.select(source.file).left_out == {"$DATA": 1}


@pytest.mark.parametrize("encoding, comment", COMMENTS)
def test_comments_in_any_encoding_leave_the_fit_alone(cli, encoding, comment):
    stream = f"$PROB {comment}\n$INPUT ID DV\n$DATA d.csv\n$PRED ; {comment}\nY=THETA(1)+ETA(1)+EPS(1) ; {comment}\n"
    stream += f"$THETA 1 ; {comment}\n$OMEGA 1\n$SIGMA 1\n$EST METHOD=1 MAXEVAL=0\n"
    Path("m.mod").write_bytes(stream.encode(encoding))
    Path("d.csv").write_bytes(f"# {comment}\n1,2\n2,3\n3,5\n".encode(encoding))
    found = json.loads(cli("pk", "m.mod", "-B", 0, "--no-report", "--json").out)
    assert found["fit"]["ofv"] == pytest.approx(3 * math.log(2) + (1 + 4 + 16) / 2)


def test_a_filter_matches_data_in_the_streams_own_encoding():
    stream = "$PROB\n$INPUT ID DV SITE=DROP\n$DATA d.csv IGNORE=(SITE.EQ.大阪府)\n$PRED\nY=THETA(1)+ETA(1)+EPS(1)\n"
    model = bw.PKModel(memory_file(f"{stream}$THETA 1\n$OMEGA 1\n$SIGMA 1\n$EST METH=1\n".encode("cp932"), "run.mod"))
    data = memory_file("1,2,大阪府\n2,3,京都府\n3,4,東京都\n".encode("cp932"))
    assert model.stream.select(data).left_out == {"$DATA": 1}


def test_a_filter_whose_letters_are_misread_is_refused():
    stream = "$PROB\n$INPUT ID DV SITE=DROP\n$DATA d.csv IGNORE=(SITE.EQ.Łódź)\n$PRED\nY=THETA(1)+ETA(1)+EPS(1)\n"
    model = bw.PKModel(memory_file(stream + "$THETA 1\n$OMEGA 1\n$SIGMA 1\n$EST METHOD=1\n", "run.mod"))
    with pytest.raises(bw.InputError, match="No row .* has SITE 'Łódź'"):
        model.stream.select(memory_file("1,2,Łódź\n2,3,Opole\n3,4,Opole\n".encode("cp1250")))


@pytest.mark.parametrize(
    "word, stored, named", [("µg", "latin-1", None), ("µg", "utf-8", None), ("мг", "cp1251", "cp1251")]
)
def test_an_xpt_is_decoded_as_text_is(tmp_path, word, stored, named):
    blank = "q" * len(word.encode(stored))
    frame = pd.DataFrame({"x": [1.5, 2], "unit": [blank, "g"]})
    pyreadstat.write_xport(frame, tmp_path / "d.xpt", column_labels=[blank, "Unit"])
    content = (tmp_path / "d.xpt").read_bytes().replace(blank.encode(), word.encode(stored))
    table = read_table(content, encoding=named)
    assert table.labels("unit").tolist() == [word, "g"] and table.numbers("x").tolist() == [1.5, 2]
