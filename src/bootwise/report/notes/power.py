"""The words for the notes on planned studies."""

WORDS = {
    "about": "{case}: {note}",
    "failed": "{failed:,} of {studies:,} fits failed ({reasons}). Bias and RSE leave those out, and so may be too "
    "hopeful.",
    "untested": "{failed:,} {what} could not be tested ({reasons}). {null:if The test's critical value comes from the "
    "others|They count as not rejecting}.",
    "flat_mode": "in some studies a subject's likelihood was flat, so that Laplace's method found no minimum. Give "
    "--method imp, which does not rest on that approximation.",
    "no_critical": "too few fits under the null hypothesis were valid to find the test's critical value, so no power "
    "is given.",
    "stuck": "the design says so little of {names:list} that the fits stayed near their starts, or on their bounds. "
    "That would pass for precision, so no bias or RSE is given.",
    "weak": "a study says next to nothing of {names:list}: the large-sample RSE is over 200%. Add samples that show "
    "{names:it|them}, or use --fix.",
    "long_tail": "a few wild estimates make up much of the RSE of {names:list}, which is therefore rough. The table "
    "of precision has percentiles.",
    "few_studies": "From {studies} studies the test's critical value is rough, and so are its error and the power. "
    "Give --studies 1000 for a protocol.",
    "extrapolated": "An extrapolated size takes the evidence to grow in proportion to the subjects. Give it to "
    "--subjects to confirm it.",
    "no_limit": "The run or the model allows for censored values, but {designs:list} {designs:has|have} "
    "no LLOQ or ULOQ, so every value counts as measured. Add that column if the assay is the same.",
    "priors": "The fits include the model's priors, with centres that vary between studies as the earlier data would. "
    "So the precision is that of the new study and those data together.",
    "searched": "The truth is the search's final model, also for assurance. An effect that a search chose is usually "
    "overestimated, and so is the power to find it again.",
    "reused": "The run has {valid:count valid replicate}, so some are the truth of several studies, and the error of "
    "assurance is larger than stated.",
    "no_assurance": "There is no assurance, since the run has no valid replicate to take each study's truth from.",
    "model_trusted": "All this takes the model as true, and the design as followed with no dropout.",
}
