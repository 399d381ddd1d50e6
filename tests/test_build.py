"""One build can be told from another."""

import json
from pathlib import Path

import numpy as np

import bootwise as bw
from bootwise.core.build import code_sha256, source_sha256
from bootwise.runs.records import provenance


def package(root, files):
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(content)
    return source_sha256(root)


def test_the_hash_follows_the_source_and_nothing_else(tmp_path):
    files = {"a.py": b"x = 1\ny = 2\n", "inner/page.html": b"<p>\n"}
    litter = {"__pycache__/a.cpython-311.pyc": b"\0", ".ipynb_checkpoints/a.py": b"", "._a.py": b"", "a.py~": b""}
    windows = {name: content.replace(b"\n", b"\r\n") for name, content in reversed(files.items())}
    same = [files, files | litter, windows]
    others = [files | {"a.py": b"x = 2\ny = 2\n"}, files | {"inner/page.html": b""}, files | {"inner/b.py": b""}]
    hashes = [package(tmp_path / str(k), each) for k, each in enumerate(same + others)]
    assert len(set(hashes[:3])) == 1 and len(set(hashes)) == 4


def test_a_replay_names_a_change_of_code(tmp_path, monkeypatch):
    run = bw.bootstrap(np.arange(9.0), "mean", replicates=49, seed=1).save(tmp_path / "run", report=False)
    assert json.loads(Path(run, "summary.json").read_text())["provenance"]["code_sha256"] == code_sha256()
    assert bw.replay(run).summary()["changed"] == []
    monkeypatch.setattr(provenance, "code_sha256", lambda: "0" * 64)
    found = bw.replay(run).summary()
    assert found["outcome"] == "identical"
    assert found["changed"] == [f"code_sha256 (from {code_sha256()[:12]} to {'0' * 12})"]
