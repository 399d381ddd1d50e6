"""The commands that search for covariates, or for a whole model."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from bootwise.cli.analyses import analyse, analysis
from bootwise.cli.command import load_libraries
from bootwise.cli.options import Categorical, Data, DataFile, Method, Starts

References = Annotated[
    list[str] | None,
    Option(metavar="COLUMN=VALUE", help="Where a covariate has no effect, in place of its median or commonest level."),
]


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
            help="linear, hockey-stick, power, exponential, additive or logit. The default is power for a positive "
            "column, and else exponential. Several are tried in turn.",
        ),
    ] = None,
    reference: References = None,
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
    analyse(data, Covariates.read(model, method=method, start=start, reference=reference or (), **given), options)


@analysis
def search(
    file: DataFile,
    route: Annotated[
        str | None, Option(metavar="oral|iv", help="How the doses were given. By default the data decide, if they can.")
    ] = None,
    tries: Annotated[
        list[str] | None,
        Option(
            "--try",
            metavar="FEATURE=A,B",
            help="Try only these values of compartments, absorption, lag, elimination, error, random or correlated. "
            "Repeat it for others.",
        ),
    ] = None,
    covariates: Annotated[
        list[str] | None, Option(metavar="A,B", help="The columns that may act on the parameters.")
    ] = None,
    categorical: Categorical = None,
    reference: References = None,
    method: Annotated[
        str | None, Option(metavar="NAME", help="focei, laplace or imp. The default is laplace for censored data.")
    ] = None,
    **options: Any,
) -> None:
    """Find a population PK model from the data alone, and repeat the whole search in every replicate."""
    load_libraries()
    from bootwise.pk.selection.structures.estimator import Search

    own: dict[str, Any] = {"route": route, "method": method}
    analyse(
        file,
        Search(
            **own,
            tries=tries or (),
            covariates=covariates or (),
            categorical=categorical or (),
            reference=reference or (),
        ),
        options,
    )
