"""What differs on Windows and in a container: code pages, shells, paths, Ctrl-C and quotas."""

import _thread
import io
import os
import pickle
import subprocess
import sys
import threading
from concurrent.futures import Future
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from helpers import EXAMPLES, memory_file, wait_for

import bootwise as bw
from bootwise.compiled.halting import run_haltable
from bootwise.core import pool, shell
from bootwise.core.cluster import packed
from bootwise.core.pool import Threads, awaited


def test_redirected_output_keeps_every_character(tmp_path):
    words = [sys.executable, "-m", "bootwise", "stat", EXAMPLES / "trial.csv", "--side", "lower", "--no-report", "--of"]
    good, bad = (
        subprocess.run([*words, of], cwd=tmp_path, capture_output=True, env=os.environ | {"PYTHONIOENCODING": "cp1252"})
        for of in ("平均 = mean(y)", "mean(濃度)")
    )
    assert "≥" in good.stdout.decode() and "平均" in good.stdout.decode() and "濃度" in bad.stderr.decode()


def test_a_script_can_print_a_result_in_any_code_page(monkeypatch):
    result = bw.bootstrap(np.arange(20.0), "δ = mean(x)", side="lower", seed=1)
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(io.BytesIO(), "cp1252", write_through=True))
    print(result)
    printed = sys.stdout.buffer.getvalue()
    assert b">= " in printed and rb"\u03b4" in printed and b"?" not in printed


@pytest.mark.parametrize(
    "word, cmd, powershell, pwsh",
    [
        (r"C:\runs\a-1", *[r"C:\runs\a-1"] * 3),
        (r"C:\My runs\O'Neil", *['"C:\\My runs\\O\'Neil"'] * 3),
        ("--start=var(eta)=1", *['"--start=var(eta)=1"'] * 3),
        ('ID != "a b"', '"ID != ""a b"""', "'ID != \\\"a b\\\"'", "'ID != \"a b\"'"),
        ("`a b` != 'c'", "\"`a b` != 'c'\"", *["'`a b` != ''c'''"] * 2),
    ],
)
def test_a_word_is_quoted_as_each_windows_shell_reads_it(monkeypatch, word, cmd, powershell, pwsh):
    for name, expected in {"cmd": cmd, "powershell": powershell, "pwsh": pwsh}.items():
        monkeypatch.setattr(shell, "user_shell", lambda name=name: name)
        assert shell.quoted(word) == expected


def test_printed_commands_suit_the_shell(cli, monkeypatch):
    monkeypatch.setattr(shell, "user_shell", lambda: "cmd")
    assert cli("new", "my model").out.endswith('bootwise pk "my model.toml"\n')
    assert " ^\n" in cli("--help").out and "\\\n" not in cli("--help").out


def test_a_star_in_a_list_of_runs_is_expanded(cli):
    for name, formula in {"run1": "y ~ 1", "run2": "y ~ arm"}.items():
        cli("regress", EXAMPLES / "trial.csv", formula, "-B", 0, "--no-report", "--out", name)
    starred, named = (cli("compare", *runs).out.partition("Saved in")[0] for runs in (["run*"], ["run1", "run2"]))
    assert starred == named != ""


def test_work_for_a_cluster_holds_no_path_of_one_system():
    file = memory_file("x\n1\n", "folder/data.csv")
    parcel = packed(lambda batch: file)
    assert type(Path()).__name__.encode() not in parcel and pickle.loads(parcel)(range(1)) == file


def test_ctrl_c_ends_a_wait_that_no_signal_breaks():
    """As on Windows, `interrupt_main` is heard only when the main thread next runs."""
    threading.Timer(0.05, _thread.interrupt_main).start()
    with pytest.raises(KeyboardInterrupt):
        awaited(Future())


def test_ctrl_c_stops_a_batch_that_is_between_two_compiled_calls(monkeypatch):
    class State(SimpleNamespace):
        __hash__ = object.__hash__

    state, halted, ended = State(), threading.Event(), []
    halt_all = sys.modules[Threads.__module__].halt_all
    monkeypatch.setattr("bootwise.core.pool.halt_all", lambda: (halt_all(), halted.set()))

    def task(batch):
        _thread.interrupt_main()
        halted.wait()
        try:
            run_haltable(lambda: wait_for(lambda: state.halted, 30), state)
        except KeyboardInterrupt:
            ended.append(batch)

    with pytest.raises(KeyboardInterrupt), Threads(1).serving(task) as submit:
        submit(range(1))()
    assert ended == [range(1)]


@pytest.mark.parametrize(
    "groups, files, expected",
    [
        ("0::/\n", {"cpu.max": "150000 100000\n"}, 2),
        ("0::/\n", {"cpu.max": "max 100000\n"}, 64),
        ("0::/pod/box\n", {"pod/cpu.max": "400000 100000\n", "pod/box/cpu.max": "max 100000\n"}, 4),
        ("4:cpu,cpuacct:/docker/ab\n", {"cpu/cpu.cfs_quota_us": "50000\n", "cpu/cpu.cfs_period_us": "100000\n"}, 1),
        ("4:cpu:/\n", {"cpu/cpu.cfs_quota_us": "-1\n", "cpu/cpu.cfs_period_us": "100000\n"}, 64),
    ],
)
def test_a_containers_quota_limits_the_cores(tmp_path, monkeypatch, groups, files, expected):
    for name, text in ({f"sys/fs/cgroup/{name}": files[name] for name in files} | {"proc/self/cgroup": groups}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    quotas = pool.cpu_quotas(tmp_path)
    monkeypatch.setattr(pool, "cpu_quotas", lambda root: quotas)
    monkeypatch.setattr(os, "sched_getaffinity", lambda process: range(64), raising=False)
    assert pool.available_cores() == expected
