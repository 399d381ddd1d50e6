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

This page lists every public name, after `import bootwise as bw`. Each docstring describes the arguments and has an
example, as `help(bw.bootstrap)` shows. [In Python](options.md#in-python) relates the names to the commands.

In a signature, `...` stands for `workers`, `scheduler` and `client`, which say where the work runs. `**rule` stands for
`interval`, `level`, `side`, `null`, `simultaneous`, `min_valid` and `show_labels`, which refit nothing."""
MACHINE = "workers, scheduler, client"
FIRST = [
    "examples",
    "bootstrap",
    "load",
    "Result",
    "Finding",
    "FollowUp",
    "Supplement",
    "compare",
    "fit",
    "ModelFit",
    "PKModel",
]
MEMBERS = {
    "Result": "summary methods plot predict groups replicates predictions individuals profiles save report",
    "FollowUp": "table plot methods summary save",
    "Supplement": "plot summary save",
    "ModelFit": "estimates ofv aic bic converged table covariance predictions individuals notes model plot",
    "PKModel": "read from_text starting_at holding freeing text",
    "Covariates": "read from_text",
}
"""What a class offers its users, besides the tools."""
CALLED = ("Agreement", "Curve", "NCA", "Regression", "Search")
"""The classes that users call. The others are given to them."""


def public() -> dict[str, Any]:
    """Give everything that has an entry, by the name that a user writes. The examples run in this order."""
    items = {}
    for name in dict.fromkeys([*FIRST, *sorted(bw.__all__)]):
        items[f"bw.{name}"] = getattr(bw, name)
        for tool in dir(bw.Result) if name == "Result" else ():
            if hasattr(getattr(bw.Result, tool), "tool") and tool not in bw.__all__:
                items[f"result.{tool}"] = getattr(bw.Result, tool)
    return items


def page() -> str:
    groups: dict[str, list[str]] = {"Functions": [], "Commands that are methods of a result": [], "Classes": []}
    functions, tools, classes = groups.values()
    for name, item in public().items():
        group = classes if isinstance(item, type) else functions if name.startswith("bw.") else tools
        group.append(entry(name, item))
    return "\n\n".join([OPENING, *(f"## {title}\n\n" + "\n".join(each) for title, each in groups.items())]) + "\n"


def entry(name: str, item: Any) -> str:
    """Give an item of a list, with the call, the docstring's first paragraph and any members."""
    own_name, text = name.partition(".")[2], inspect.getdoc(item)
    shown = call(name, item) if inspect.isfunction(item) or own_name in CALLED else name
    members = [member(item, each) for each in MEMBERS.get(own_name, "").split()]
    members += re.findall(r"^    (\w+): ", text.partition("\nAttributes:\n")[2].partition("\n\n")[0], re.MULTILINE)
    words = " ".join(text.partition("\n\n")[0].split())
    if members:
        words += f" It has `{'`, `'.join(members[:-1])}` and `{members[-1]}`."
    return textwrap.fill(f"- `{shown}`: {words}", 120, subsequent_indent="  ", break_on_hyphens=False)


def member(owner: type, name: str) -> str:
    item = getattr(owner, name)
    return name if isinstance(item, property | cached_property) else call(name, item)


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
    return f"{name}({', '.join(words).replace(MACHINE, '...')})"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
