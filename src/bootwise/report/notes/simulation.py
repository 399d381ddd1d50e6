"""Notes on simulated subjects, their doses, and the run that they come from."""

WORDS = {
    "extrapolation": "WARNING: {column} = {value} is an extrapolation: {study}. The results take the model to hold "
    "there.",
    "no_such_level": "no subject in the fit has that level",
    "levels": "the study has only {levels:list}",
    "range": "the study ranges from {low:.6g} to {high:.6g}",
    "lent_none": "{subjects:count subject} of the study lacked a covariate, so the simulated subjects take theirs "
    "from the others.",
    "held": "The model reads {columns:list}, which changed within subjects. Each is held at the subject's first value "
    "here. Give another with --set, or a whole history with --design.",
    "endpoint": "{column} is {value} here. Choose another endpoint with --set.",
    "idle_setting": "{column} is set, but neither the regimen nor what is asked depends on it.",
    "untested_label": "{column} is '{value}', which the model takes as any label but {tested:list}.",
    "default_route": "No data show how doses are given. They go into {into:list}, unless a part says 'into'.",
    "modelled_input": "A dose into {into} has the model's own rate or duration. For a bolus, write 'over 0'.",
    "own_values": "The model's own values are taken as known, so the results do not show their uncertainty.",
    "nonmem_values": "NONMEM's final estimates in {file} are taken as known, so the results do not show their "
    "uncertainty.",
    "split_dose": "The whole of each dose is given into each of {into:list}, as in the study, and their "
    "bioavailabilities divide it between them.",
    "usual_route": "Doses go into {into:list}, as most did, unless a part says 'into'.",
    "share_left_out": "WARNING: the study gave a dose into {into:list} together, and '{regimen}' leaves out a share. "
    "For the whole dose, leave out 'into'.",
    "bolus": "The study infused into {into}, but a part with no 'over' is a bolus.",
    "primed": "{into} starts with a dose of 1, as it did in the study.",
    "off": "{name} stays off, and empty. A part such as '0 into {number} at 0' turns it on.",
    "follows_route": "{column} follows each dose's route, as it did in the study.",
    "follows": "{column} follows {read:list}, {given:if by its formula|as in the study}.",
    "may_follow_dose": "WARNING: the model reads {column}, which may go with the dose, but which no regimen changes. "
    "If it describes the dose, give --set {column}=... to match the regimen.",
    "one_patient": "WARNING: the run has one patient, and the simulation ignores that patient's levels. Random effects "
    "are drawn anew, so the results are for the model's population, and are no forecast.",
    "evaluated": "The model was only evaluated, so the simulation ignores the levels of the run's subjects. Random "
    "effects are drawn anew, so the results are for the model's population, and are no forecast.",
    "own_models": "Each replicate has the model that its own search chose ({models:count model} in all), so the "
    "results allow for that choice.",
    "no_replicates": "There are no intervals, because the run has no replicates. Run it again without -B 0.",
    "failed_replicates": "The run has {failed:count failed replicate} of {attempts:,}, left out here.",
    "more_failed": "{more:,} more of the {attempts:,} replicates gave no value ({reasons:list all}), so the interval "
    "rests on the others.",
    "about": "{names:list 3}: {note}",
    "mixture": "The simulated subjects are divided among the subpopulations by their shares. The typical subject is in "
    "the one that holds the median, with the subpopulations in their order.",
    "unnested": "The run's {method:interval} interval is not available for predictions, so they have the default one.",
    "model_trusted": "These results take the model as right. Look at bootwise check before relying on them.",
    "read_before_dose": "A dose falls at time {times:list}, and at() gives the value just before it.",
    "small_groups": "Fewer than five of the study's subjects stand behind the group {groups:list}.",
    "not_acting": "In this model it does not depend on {columns:list all}.",
    "out_of_reach": "WARNING: no amount in '{regimen}' brings a share of {reach} on '{target}'. The highest that any "
    "gives is {highest}. Change the interval, the target or --reach.",
    "no_dose_needed": "Under '{regimen}', no amount is needed for '{target}', so ? is 0.",
    "best_falls_short": "WARNING: even the best amount in '{regimen}' brings less than {reach:percent} on '{target}'.",
    "censored": "A value beyond its row's limit of quantification is given as that limit, and is marked in CENS.",
    "no_dose": "WARNING: the design gives no dose. Doses go in a column named AMT.",
    "no_estimate": "The run has no valid estimate of {names:list}. All data sets take the same value.",
    "unsolved": "In {failed:count simulation}, a subject could not be solved. Its values are left empty.",
    "no_uncertainty": "The run has no valid replicate, so the data sets do not carry the uncertainty of the estimates.",
}
