"""Notes on patients, and on other records that a model was not fitted to."""

WORDS = {
    "left_out": "{rows:count row} {rows:was|were} left out ({why}).",
    "by_position": "WARNING: the columns are read in the order of $INPUT, which takes {columns:list 12}.",
    "no_level": "There is no level yet, so this is the population's forecast for the patient's covariates and doses.",
    "unexplained": "WARNING: the model cannot explain the records of patient {id} at any random effects, so there is "
    "no forecast. Check the doses, the times and the covariates, and that each level is one that the model can give.",
    "implausible": "WARNING: the level of {level:g} at time {time:g} is implausible under the model. It lies "
    "{size:.1f} SD {high:if above|below} what the population and the other levels predict"
    "{others:if , and is not the only one|}. Check its time and units, and whether the doses were taken. The forecast "
    "takes it as right.",
    "unlike": "WARNING: together, the levels are implausible under the model, and put this patient beyond 999 in 1,000 "
    "of its population. Check the doses, times and units. The forecast takes them as right.",
    "other_route": "WARNING: the records give {bolus:if a bolus|an infusion} into {into}, which is not how the model's "
    "doses were given. Check CMT and RATE.",
    "replaced": "The records list doses from the start of the regimen on. The regimen takes their place.",
    "doubled": "WARNING: the records have a dose at the start, and {regimens:list} {regimens:gives|give} another at "
    "the same time. For the next dose, give a later --from.",
    "steady": "At steady state, the earlier doses no longer count.",
    "new_occasion": "The regimen is a new occasion, so its occasion effects are drawn anew.",
    "interaction": "The residual variance follows the patient's own prediction here, unlike in a fit by {method}, so "
    "the individual estimates can differ from that fit's.",
    "uneven": "WARNING: the posterior is hard to sample, and its draws are worth only {draws:,} independent ones. See "
    "each result's sampling error, and give more --draws.",
    "unsolved": "Under {regimens:list}, the model cannot be solved for some likely values of this patient, so there is "
    "no number. If there is no steady state, as above a saturable clearance, give a number of doses for ss.",
    "flagged": "{count:count patient} {count:has|have} notes, which are in patients.csv: {ids:list 12}.",
    "unscored": "{count:count observation} {count:has|have} no relative error: censored, zero or not measured.",
    "unpredicted": "{count:count prediction} could not be made, and {count:is|are} left out.",
    "logarithms": "DV is a logarithm, so the errors are those of the values behind it.",
    "pooled": "The first table pools the endpoints. Read each one's own.",
    "no_forecasts": "No subject has an observation after its first, so no forecast is scored.",
    "never_left_out": "{count:count subject} {count:was|were} drawn by every valid replicate, and so cannot be scored.",
    "same_study": "These are the study's own subjects, so this says nothing of another hospital, assay or population.",
    "seen_before": "WARNING: these data are the study's own, so the scores flatter the model. Leave out --data.",
    "no_checks": "There is no NPDE or VPC. {why}",
    "no_pages": "With more than {most} patients there is no page for each. For one, give --patient ID.",
}
