"""Notes on how the columns of PK data were taken."""

WORDS = {
    "duration": "{column} was read as each infusion's duration. If it is something else, rename it.",
    "duration_is_covariate": "{column} is a covariate of this model, so it does not make a dose an infusion.",
    "only_on_doses": "WARNING: a d/dt line reads {column}, which only doses have. Up to each observation it has that "
    "row's value, and not the last dose's. Fill it in on the other rows.",
    "limit_is_covariate": "LIMIT is a covariate of this model, so it does not bound DV.",
    "restarts": "TIME starts again at a new {column} ({count:count time}), so each such occasion begins with no drug "
    "in the body. If earlier doses remain, let TIME run on, or give SS.",
    "on_odds": "{target} lies between 0 and 1, so a factor multiplies its odds, {target} / (1 - {target}).",
    "empty_is_level": "{column} is either {level:g} or empty, so its {cells:count empty cell} count as {null:g}, as "
    "NONMEM reads them.",
    "missing": "{column} is missing in {rows:count row} of {subjects:count subject}, where its factor is 1.",
}
