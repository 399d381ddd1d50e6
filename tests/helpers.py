import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd

import bootwise as bw
from bootwise.tables.files import InputFile
from bootwise.tables.source import Source

ROOT = Path(__file__).parent.parent
EXAMPLES = ROOT / "examples"
THEOPHYLLINE = EXAMPLES / "theophylline.toml"


def memory_file(content, name="data.csv"):
    return InputFile(Path(name), content if isinstance(content, bytes) else content.encode())


def read_table(content, *wanted, **options):
    return Source(memory_file(content), **options).table(wanted)


def theophylline_data():
    return pd.read_csv(EXAMPLES / "theophylline.csv", na_values=".")


def pk_model(equations, parameters, random="", top="", **options):
    """A parameter is a start, or the text of its table."""
    lines = "\n".join(f"{name} = {given}" for name, given in parameters.items())
    text = f'{top}\nmodel = """\n{equations}\n"""\n[parameters]\n{lines}\n[random]\n{random}\n'
    return bw.PKModel(memory_file(text, "model.toml"), **options)


def positive(**starts):
    return {name: f"{{ start = {start}, lower = 0 }}" for name, start in starts.items()}


def fitted(data, model, **options):
    return bw.bootstrap(data, model, replicates=0, **options).analysis.fitted


def typical_predictions(data, equations, parameters):
    model = pk_model(equations, parameters, evaluate=True)
    return fitted(data, model).diagnostics.predictions.PRED.to_numpy()


def copied(data, ids):
    """A resample as the usual tools write it: each drawn subject's rows under a new ID."""
    return pd.concat([data[old == data.ID].assign(ID=new) for new, old in enumerate(ids, 1)], ignore_index=True)


def write_draws(path, draws):
    np.savetxt(path, draws, fmt="%s", delimiter=",")
    return path


def contents(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def command(*words, **options):
    """In a process of its own."""
    return subprocess.Popen([sys.executable, "-m", "bootwise", *map(str, words)], stdout=subprocess.DEVNULL, **options)


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.002)
