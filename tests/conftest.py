import gc
import hashlib
import io
import pickle
import signal
import sys
from contextlib import contextmanager
from dataclasses import dataclass

import pytest
from helpers import THEOPHYLLINE
from hypothesis import settings

import bootwise as bw
from bootwise.cli import main
from bootwise.report import plots

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")
gc.set_threshold(100_000, 50, 50)  # As the command does. Compiling and collecting make objects by the million.


@pytest.fixture(autouse=True)
def hears_ctrl_c():
    """A shell starts a background job with Ctrl-C ignored, and the job's children inherit that."""
    signal.signal(signal.SIGINT, signal.default_int_handler)


class Gallery:
    """Many tests make the very same figure, and each process draws it once."""

    def __init__(self):
        self.draw, self.drawn = plots.as_svg, {}

    def as_svg(self, figure):
        pickler = pickle.Pickler(content := io.BytesIO())
        pickler.fast = True  # Equal figures give equal bytes, whichever objects they share.
        pickler.dump(figure)
        key = hashlib.sha256(content.getvalue()).digest()
        if key not in self.drawn:
            self.drawn[key] = self.draw(figure)
        return self.drawn[key]

    @contextmanager
    def afresh(self):
        """For a test that compares two drawings of a figure."""
        earlier, self.drawn = self.drawn, {}
        try:
            yield
        finally:
            self.drawn |= earlier


@pytest.fixture(scope="session", autouse=True)
def gallery():
    gallery = Gallery()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(plots, "as_svg", gallery.as_svg)
        yield gallery


@dataclass
class Outcome:
    status: int
    out: str
    err: str


@pytest.fixture
def cli(tmp_path, monkeypatch, capsys):
    """Runs the command in this process, in an empty folder."""
    monkeypatch.chdir(tmp_path)

    def run(*words):
        monkeypatch.setattr(sys, "argv", ["bootwise", *map(str, words)])
        with pytest.raises(SystemExit) as stop:
            main()
        return Outcome(stop.value.code or 0, *capsys.readouterr())

    return run


@pytest.fixture(scope="session")
def theophylline():
    return bw.bootstrap(None, bw.PKModel.read(THEOPHYLLINE), replicates=199, seed=1)
