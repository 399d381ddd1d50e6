"""The command that searches for covariates."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from bootwise.cli.analyses import analyse, analysis
from bootwise.cli.command import load_libraries
from bootwise.cli.options import Categorical, Data, Method, Starts


@analysis
def covariates(
    model: Annotated[Path, Argument(help="A model file, a NONMEM control stream, or a PsN .scm file.")],
    test: Annotated[
        list[str] | None,
        Option(metavar="'VARIABLE ~ COLUMN, COLUMN'", help="Relations to try. Repeat it for other variables."),
    ] = None,
    categorical: Categorical = None,
    form: Annotated[
        list[str] | None,
        Option(
            metavar="NAME",
            help="linear, hockey-stick, power or exponential. The default is power for a positive column, and else "
            "exponential. Several are tried in turn.",
        ),
    ] = None,
    forward: Annotated[
        float | None, Option(metavar="P", help="Add a relation if p is under this. The default is 0.05.")
    ] = None,
    backward: Annotated[
        float | None, Option(metavar="P", help="Remove a relation if p is over this. The default is 0.01.")
    ] = None,
    data: Data = None,
    method: Method = None,
    start: Starts = None,
    **options: Any,
) -> None:
    """Choose a PK model's covariates stepwise, and repeat the whole search in every replicate."""
    load_libraries()
    from bootwise.pk.selection.covariates.estimator import Covariates

    own = {"test": test, "categorical": categorical, "form": form, "forward": forward, "backward": backward}
    given: dict[str, Any] = {key: value for key, value in own.items() if value not in (None, [])}
    analyse(data, Covariates.read(model, method=method, start=start, **given), options)
