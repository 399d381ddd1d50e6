"""Notes on a noncompartmental analysis."""

_PROFILES = "{profiles:count profile} (ID {ids:list})"
_ROWS = "{rows:count row} (ID {ids:list}; the first is {word} {line})"

WORDS = {
    "columns": "Read {readings:list all}. --column can name others.",
    "no_id": "The data have no ID, so each row is taken for another animal.",
    "occasion_column": "{column} was taken for the occasion. --occasion can name another column.",
    "restarts": "TIME starts again within a subject, first on line {line}, so a new occasion begins wherever it does. "
    "Give --occasion the column that names them.",
    "endpoints": "{column} says that several things were measured, so each has its own results. --where can keep one.",
    "route_column": "ROUTE was read: {readings:list}.",
    "route_guessed": "WARNING: no route is given, so the doses and the levels' course decided it: {routes:join  and }. "
    "The areas depend on that. Give --route oral or --route iv.",
    "no_doses": "The data have no rows for the doses, so each profile is taken to follow one dose at time 0."
    "{amounts:if | --dose gives its amount, for clearances and volumes.}",
    "no_nca": "There is no noncompartmental analysis to give: too few samples follow any one dose for a profile. "
    "The page shows the data. Fit a population model with bootwise search or "
    "bootwise pk or, if the samples were taken at shared times, give --sparse.",
    "mixed_doses": "WARNING: the doses within one group run from {least:g} to {most:g}, and its means pool them. Give "
    "--by the column of the dose.",
    "unequal_doses": "WARNING: the treatments' usual doses differ ({doses:list}), and the ratios are not corrected "
    "for that.",
    "no_ratio": "There is no ratio, since no group has measurable levels under both the reference and another "
    "treatment.",
    "periods_in_order": "No --occasion is given, so a subject's periods are taken in the order of its rows.",
    "highly_variable": "The reference's within-subject CV is {cv:.1f}% for {parameter}. Over 30%, regulators may allow "
    "scaled limits, which are not applied here.",
    "some_profiles": "It rests on {used:,} of the {profiles:,} profiles. In the others it is 0, or could not be "
    "computed.",
    "no_period_effects": "It has no period effects, since no order of treatments is known to differ among subjects. "
    "Rows with one ID are taken for one subject.",
    "one_treatment": "{subjects:count subject} had only one of the two treatments, and so add{subjects:s|} nothing to "
    "their contrast.",
    "unequal_ends": "The two areas end at different times.",
    "flag": f"{_PROFILES}: {{what}}",
    "few_samples": "too few samples after a dose, so there are no parameters.",
    "no_dose": "no dose, so there are no parameters.",
    "all_blq": "nothing measurable after the dose, so it is left out of the geometric means.",
    "no_slope": "no falling line through 3 points after the peak, so no half-life, and nothing that rests on it.",
    "poor_fit": "a poor terminal fit, with an adjusted R² under 0.8. Such profiles are kept.",
    "extrapolated": "over 20% of the area is extrapolated. Such profiles are kept.",
    "carry_over": "the predose level is over 5% of the peak. Such profiles are kept, though a bioequivalence study "
    "would leave them out.",
    "no_predose": "no sample just before a repeated dose, so the interval's lowest level stands in for it.",
    "not_steady": "perhaps not at steady state, since the trough doubles or dosing began under four half-lives "
    "earlier. cl would then be too high.",
    "late_start": "the first sample is over halfway from the dose to the last, so the areas are mostly a guess. Check "
    "that TIME is on the dose's clock.",
    "blq_between": "a level below the limit lies between measurable ones.",
    "query": f"Check {_ROWS}: {{what}}",
    "before_dose": "a measurable level before any dose.",
    "same_time": "a second sample at one time. Their mean is used.",
    "out_of_order": "TIME is less than on the row before. Samples are put in order of time.",
    "negative": "a negative level, which counts as below the limit. DV must not be a logarithm.",
    "above_limit": "a level above the assay's range. It is left out, so a peak may be missed.",
    "no_time": "a level with no TIME. It is left out.",
    "doses_together": "two doses at one time. They are added.",
    "odd_dose": "a dose that is over 8 times the subject's usual one, or under an eighth of it.",
    "no_samples": "a dose that no sample follows.",
    "jump": "a level over 4 times both its neighbours after the peak, or under a quarter of both.",
    "copied": "a profile with just the same levels as another.",
    "far_exposure": "a peak for its dose that is over 8 times its group's usual one, or under an eighth of it.",
}
