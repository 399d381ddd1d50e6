"""Notes on the built-in statistics and on Python functions."""

WORDS = {
    "raised": "On the original data it raised {error}",
    "undefined": "{op}() is undefined at {place}.",
    "empty_subset": "No row passes the test of the subset in {op}().{columns:join }",
    "holds": " {column} holds: {labels:list}.",
    "leaves_out": "{op}() leaves out {rows:count row} with no {columns:join  or }{used}.",
    "uses": ", and uses {rows:,}",
    "at_an_end": "WARNING: {op}() is exactly {value:g} in these data, and so in every resample. That is not "
    "certainty: the population may hold exceptions that a sample of this size can miss.",
    "one_label": "roc_auc() needs both labels, and every one of its rows has {label:g}.",
    "uneven_ratings": "The ratings are unevenly spaced. weighted_kappa() weighs by their values, not their ranks.",
    "median_not_reached": "The median survival is not reached by the last follow-up, at {end:g}. An infinite median or "
    "limit means only that it lies beyond the follow-up.",
    "past_follow_up": "Follow-up ends at {end:g}, so survival at {time:g} is unknown. Choose an earlier time.",
    "few_at_risk": "WARNING: coverage may be short: the survival at {time:g} rests on {rows:count row} at risk.",
}
