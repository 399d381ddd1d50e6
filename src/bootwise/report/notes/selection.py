"""What a search for covariates, or for a whole model, has to say."""

WORDS = {
    "failed": "WARNING: some candidates failed at a second attempt too: {candidates:list 12}. A failed candidate was "
    "not tested, which is not to say that it is not significant.{undecided:join }",
    "in_step": "{candidate} in step {step}",
    "undecided": " So the search did not decide on {relations:list 12}.",
    "no_error": "No model with this effect gave it a standard error, so its interval may be too narrow.",
    "misfit": "WARNING: even the best model fits badly, so the true one is probably not among those tried, and the "
    "intervals may mislead. {verdicts:join  } See the VPC and bootwise check. To go on by hand, edit final.toml.",
    "failed_rivals": "WARNING: {count:count neighbour} of the final model could not be fitted, and so {count:was|were} "
    "not compared, which is not to say that the data reject {count:it|them}: {models:join  | }.",
    "passed_over": "A model with a criterion lower by {gain:.1f} was passed over, because {names:list} "
    "{names:is|are} {vague:if not identified|at a boundary} in it: {model}.",
    "vague": "WARNING: the data hardly identify {names:list} in the final model. Fix {names:it|them} in final.toml, "
    "from other knowledge.",
    "other_modes": "In the final model, some subjects' likelihoods have more than one peak. With the individual "
    "estimates sought from zero, as by --evaluate or NONMEM, the same model has an objective of {ofv:.2f}.",
    "no_stream": "There is no final.mod, since a control stream could not follow {column} in this model.",
    "route": "The route was taken to be {oral:if oral|intravenous}, from the data. If that is wrong, give --route.",
    "zeros": "Some concentrations are zero or less, so only additive and combined errors were tried, with add_sd at "
    "least {floor:g}. If they are below the assay's limit, mark them with CENS.",
    "time_varying": "time_varying does not move the centre of {columns:list all}, which is the median over subjects.",
}
