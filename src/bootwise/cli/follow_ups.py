"""The commands that take a run folder."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from bootwise.cli.options import MACHINE, Json, Seed, sharing

if TYPE_CHECKING:
    from bootwise.runs.supplement import Supplement

Run = Annotated[Path, Argument(help="A run folder.")]


@sharing(MACHINE)
def check(
    run: Run,
    ppc: Annotated[list[str] | None, Option(metavar="STATISTIC", help="auc(FROM,TO), conc(TIME) or cmax.")] = None,
    simulations: Annotated[
        int | None, Option(metavar="N", help="For each predictive check. The default is 250.")
    ] = None,
    seeds: Annotated[int | None, Option(metavar="N", help="Further seeds to run. The default is 3.")] = None,
    seed: Seed = None,
    json: Json = False,
    **machine: Any,
) -> None:
    """Does the model describe the data, and what do the results hang on?"""
    from bootwise.runs.loading import load

    _present(load(run).check(ppc=ppc, simulations=simulations, seeds=seeds, seed=seed, **machine), json, run)


@sharing(MACHINE)
def coverage(
    run: Run,
    studies: Annotated[int | None, Option(metavar="N", help="How many to simulate. The default is 200.")] = None,
    replicates: Annotated[
        int | None, Option("-B", "--replicates", metavar="N", help="The default is the run's.")
    ] = None,
    seed: Seed = None,
    json: Json = False,
    **machine: Any,
) -> None:
    """Do the intervals cover the truth, in this design?"""
    from bootwise.runs.loading import load

    _present(load(run).coverage(studies=studies, replicates=replicates, seed=seed, **machine), json, run)


def compare(
    runs: Annotated[list[Path], Argument(help="Run folders of one data set.")],
    nested: Annotated[bool, Option("--nested", help="Each is a special case of the next larger: test them.")] = False,
    json: Json = False,
) -> None:
    """Put objective values side by side."""
    from bootwise.runs.comparison import compare

    _present(compare(*runs, nested=nested), json)


def _present(supplement: "Supplement", as_json: bool, run: Path | None = None) -> None:
    from bootwise.report.terminal import show
    from bootwise.runs.folder import json_text

    if as_json:
        print(json_text(supplement.summary()), end="")
    else:
        show(supplement.sections())
    if run is not None:
        page = supplement.save(run)
        print(f"\nSaved in {page}\n" * (not as_json), end="")
