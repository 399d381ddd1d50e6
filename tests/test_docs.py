"""The manual's examples run, and its links lead somewhere."""

import re
import shlex
import shutil
from pathlib import Path

import pytest
from helpers import EXAMPLES, ROOT

import bootwise as bw

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
TUTORIAL = ROOT / "docs" / "tutorial.md"
NUMBER = r"(?<![\w.])\d+(?:[.,]\d+)*"
NEEDING_OTHER_MACHINES = ("SCHEDULER", "SLURMCluster")


def examples(page):
    blocks = re.findall(r"^```(sh|python|toml)\n(.*?)^```", page.read_text(encoding="utf-8"), re.DOTALL | re.MULTILINE)
    runnable = [(kind, text) for kind, text in blocks if kind != "sh" or commands(text)]
    return [(kind, text) for kind, text in runnable if not any(word in text for word in NEEDING_OTHER_MACHINES)]


def commands(text):
    return re.findall(r"(?:^|bin/)bootwise (.*)", text.replace("\\\n", ""), re.MULTILINE)


@pytest.mark.parametrize(
    "page", [page for page in PAGES if examples(page) and page != TUTORIAL], ids=lambda page: page.name
)
def test_a_pages_examples_run_in_order(cli, page):
    shutil.copytree(EXAMPLES, "examples")
    names = {}
    for kind, text in examples(page):
        if kind == "python":
            exec(text, names)
        elif kind == "sh":
            for line in commands(text):
                done = cli(*shlex.split(line))
                assert done.status == 0 and done.out, f"{line}: {done.err}"
        elif text.startswith("# plan.toml"):
            Path("plan.toml").write_text(text, encoding="utf-8")
        else:
            Path("model.toml").write_text(text, encoding="utf-8")
            assert bw.PKModel.read("model.toml").form.parameters


def is_printed(excerpt, output):
    """Lines may be wrapped anywhere. Another processor may round a decimal's last digit the other way."""
    words = re.split(f"({NUMBER})", " ".join(excerpt.split()))
    pattern = f"({NUMBER})".join(map(re.escape, words[::2]))

    def same(quoted, printed):
        decimals = quoted.partition(".")[2]
        return quoted == printed or decimals and abs(float(quoted) - float(printed)) < 1.5 * 10 ** -len(decimals)

    return any(all(map(same, words[1::2], found.groups())) for found in re.finditer(pattern, " ".join(output.split())))


def test_the_tutorial_runs_and_prints_what_it_quotes(cli):
    page, output = TUTORIAL.read_text(encoding="utf-8"), ""
    blocks = r"^```(\w+)\n(.*?)^```"
    for kind, text in re.findall(blocks, page, re.DOTALL | re.MULTILINE):
        if kind == "sh":
            done = [cli(*shlex.split(line)) for line in commands(text)]
            assert not any(each.status for each in done), done
            output = "".join(each.out for each in done)
        elif kind == "text":
            assert [line for line in text.splitlines() if not is_printed(line, output)] == [], output
        elif kind == "python":
            exec(text, {})
        else:
            assert text in (EXAMPLES / "phenobarbital.csv").read_text(encoding="utf-8")
    quoted = " ".join(text for _, text in re.findall(blocks, page, re.DOTALL | re.MULTILINE))
    prose = re.sub(blocks, "", page, flags=re.DOTALL | re.MULTILINE)
    figures = r"\d+\.\d+|\d+%"
    assert set(re.findall(figures, prose)) <= set(re.findall(figures, quoted))
    gathered = Path("study/model/follow-ups/gather/report.html").read_text(encoding="utf-8")
    assert "How often each feature was chosen" in gathered and "cannot be drawn" not in gathered


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_has_its_target(page):
    for name, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        target = page.parent / (name or page.name)
        assert target.exists(), name
        if anchor:
            headings = re.findall("^#+ (.*)", target.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w-]", "", heading.lower().replace(" ", "-")) for heading in headings]


def test_the_manual_names_every_command_and_option(cli):
    manual = " ".join(page.read_text(encoding="utf-8") for page in PAGES)
    names = re.findall(r"^  ([a-z]+)  +[A-Z]", cli("--help").out, re.MULTILINE)
    assert {"pk", "stat", "table"} <= set(names)
    assert [name for name in names if not re.search(f"`(bootwise )?{name}[` ]", manual)] == []
    options = r"--[a-z][a-z-]+"
    offered = {option for name in names for option in re.findall(options, cli(name, "--help").out)}
    assert offered - set(re.findall(options, manual)) == set()
