"""Write docs/python.md from the signatures and docstrings of the public names.

python examples/python_page.py
"""

import inspect
import re
import textwrap
from functools import cached_property
from pathlib import Path
from typing import Any

import bootwise as bw

PAGE = Path(__file__).parents[1] / "docs" / "python.md"
OPENING = """# The Python reference

This page is made from the docstrings, so `help(bw.bootstrap)` says the same. [In Python](options.md#in-python) relates
the names to the commands. An argument that several functions share is described where it first appears. The examples
run in order, in a folder that holds bootwise's `examples/`, after:

```python
import bootwise as bw
```"""
FIRST = ["bootstrap", "load", "Result", "Finding", "FollowUp", "Supplement", "compare", "fit", "ModelFit", "PKModel"]
MEMBERS = {
    "Result": "summary methods plot predict groups replicates predictions individuals profiles save report",
    "FollowUp": "table plot methods summary save",
    "Supplement": "plot summary save",
    "ModelFit": "estimates ofv aic bic converged table covariance predictions individuals notes model plot",
    "PKModel": "read from_text starting_at holding freeing text",
    "Covariates": "read from_text",
    "Search": "",
}
"""What a class offers its users, besides the tools."""
CALLED = ("Agreement", "Curve", "NCA", "Regression")
"""The classes that users call. The others are given to them."""


def page() -> str:
    described: set[tuple[str, str]] = set()
    parts = [OPENING]
    for name in dict.fromkeys([*FIRST, *sorted(bw.__all__)]):
        item = getattr(bw, name)
        parts += [f"## `bw.{name}`", *entry(name, item, described)]
        if name in MEMBERS:
            rows = [member(item, each) for each in MEMBERS[name].split()]
            parts.append("\n".join(["| Member | What it is |", "| --- | --- |", *rows]))
        for tool in dir(item) if item is bw.Result else ():
            if hasattr(getattr(item, tool), "tool") and tool not in bw.__all__:
                parts += [f"### `Result.{tool}`", *entry(tool, getattr(item, tool), described)]
    return "\n\n".join(parts) + "\n"


def entry(name: str, item: Any, described: set[tuple[str, str]]) -> list[str]:
    """Give the call, the description, a table of the arguments that are not yet `described`, and the example."""
    text, _, example = inspect.getdoc(item).partition("\n\nExample:\n")
    text, *listed = re.split(r"\n\n(Args|Attributes):\n", text)
    parts = [text]
    if inspect.isfunction(item) or name in CALLED:
        parts.insert(0, f"```text\n{textwrap.fill(call(name, item), 116, subsequent_indent='    ')}\n```")
    if listed:
        arguments = re.findall(r"^    (\w+): (.*)", listed[1].replace("\n        ", " "), re.MULTILINE)
        rows = [f"| `{key}` | {cell(words)} |" for key, words in arguments if (key, words) not in described]
        described.update(arguments)
        if rows:
            heading = "Argument" if listed[0] == "Args" else "Attribute"
            parts.append("\n".join([f"| {heading} | Meaning |", "| --- | --- |", *rows]))
    return [*parts, f"```python\n{textwrap.dedent(example)}\n```"]


def member(owner: type, name: str) -> str:
    item = getattr(owner, name)
    shown = name if isinstance(item, property | cached_property) else call(name, item)
    return f"| `{shown}` | {cell(inspect.getdoc(item))} |"


def call(name: str, item: Any) -> str:
    """Write the signature with no types, and with only the defaults that say something."""
    words = []
    for each in inspect.signature(item.__init__ if isinstance(item, type) else item).parameters.values():
        if each.kind is each.KEYWORD_ONLY and not any(word.startswith("*") for word in words):
            words.append("*")
        stars = {each.VAR_POSITIONAL: "*", each.VAR_KEYWORD: "**"}.get(each.kind, "")
        default = f"={each.default!r}" if isinstance(each.default, int | str) else ""
        if each.name != "self":
            words.append(stars + each.name + default)
    return f"{name}({', '.join(words)})"


def cell(text: str) -> str:
    return " ".join(text.split()).replace("|", "\\|")


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
