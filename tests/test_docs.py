"""The manual's examples run, and its links lead somewhere."""

import re
import shlex
import shutil
from pathlib import Path

import pytest
from helpers import EXAMPLES, ROOT

import bootwise as bw

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
NEEDING_OTHER_MACHINES = ("SCHEDULER", "SLURMCluster")


def examples(page):
    blocks = re.findall(r"^```(sh|python|toml)\n(.*?)^```", page.read_text(encoding="utf-8"), re.DOTALL | re.MULTILINE)
    runnable = [(kind, text) for kind, text in blocks if kind != "sh" or commands(text)]
    return [(kind, text) for kind, text in runnable if not any(word in text for word in NEEDING_OTHER_MACHINES)]


def commands(text):
    return re.findall(r"(?:^|bin/)bootwise (.*)", text.replace("\\\n", ""), re.MULTILINE)


@pytest.mark.parametrize("page", list(filter(examples, PAGES)), ids=lambda page: page.name)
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


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_has_its_target(page):
    for name, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        target = page.parent / (name or page.name)
        assert target.exists(), name
        if anchor:
            headings = re.findall("^#+ (.*)", target.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w-]", "", heading.lower().replace(" ", "-")) for heading in headings]
