"""The command that searches for covariates."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from bootwise.cli.analyses import analyse, analysis
from bootwise.cli.loading import load_libraries
from bootwise.cli.options import Starts, numbers


@analysis
def covariates(
    model: Annotated[Path, Argument(help="A model file, a NONMEM control stream, or a PsN .scm file.")],
    test: Annotated[
        list[str] | None,
        Option(metavar="'VARIABLE ~ COLUMN, COLUMN'", help="Relations to try. Repeat it for other variables."),
    ] = None,
    categorical: Annotated[
        list[str] | None, Option(metavar="COLUMN", help="A column whose numbers are labels. One of text always is.")
    ] = None,
    form: Annotated[
        list[str] | None,
        Option(
            metavar="linear|hockey-stick|power|exponential",
            help="The default is power for a positive column, and else exponential. Several are tried in turn.",
        ),
    ] = None,
    forward: Annotated[
        float | None, Option(metavar="P", help="Add a relation if p is under this. The default is 0.05.")
    ] = None,
    backward: Annotated[
        float | None, Option(metavar="P", help="Remove a relation if p is over this. The default is 0.01.")
    ] = None,
    data: Annotated[Path | None, Option(metavar="FILE", help="The data, in place of those the model names.")] = None,
    method: Annotated[str | None, Option(metavar="fo|foce|focei|laplace|imp", help="In place of the model's.")] = None,
    start: Starts = None,
    **options: Any,
) -> None:
    """Choose a PK model's covariates stepwise, and repeat the whole search in every replicate."""
    load_libraries()
    from bootwise.pk.selection.estimator import Covariates

    own = {"test": test, "categorical": categorical, "form": form, "forward": forward, "backward": backward}
    given: dict[str, Any] = {key: value for key, value in own.items() if value not in (None, [])}
    analyse(data, Covariates.read(model, method=method, start=numbers("--start", start), **given), options)
