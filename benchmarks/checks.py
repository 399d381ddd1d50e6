"""Time `check` and `coverage` on theophylline, as whole commands on every core."""

import tempfile
from pathlib import Path

from measuring import EXAMPLES, bootwise, markdown


def table() -> str:
    with tempfile.TemporaryDirectory() as scratch:
        run = Path(scratch, "run")
        bootwise("pk", EXAMPLES / "theophylline.toml", "--seed", 1, "--out", run)
        cases = {
            "`check`": (("check", run), "10"),
            "`coverage`, 300 studies of 399 replicates": (("coverage", run, "--studies", 300, "-B", 399), "120"),
        }
        rows = [[name, f"{bootwise(*words, '--seed', 1)[0]:.1f}", most] for name, (words, most) in cases.items()]
    return markdown(["Theophylline", "Seconds", "Target"], rows)


if __name__ == "__main__":
    print(table())
