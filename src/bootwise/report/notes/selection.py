"""What a search for covariates, or for a whole model, has to say."""

WORDS = {
    "failed": "WARNING: some candidates failed at a second attempt too: {candidates:list 12}. A failed candidate was "
    "not tested, which is not to say that it is not significant.{undecided:join }",
    "in_step": "{candidate} in step {step}",
    "undecided": " So the search did not decide on {relations:list 12}.",
    "no_error": "No model with this effect gave it a standard error, so its interval may be too narrow.",
    "time_varying": "time_varying does not move the centre of {columns:list all}, which is the median over subjects.",
}
