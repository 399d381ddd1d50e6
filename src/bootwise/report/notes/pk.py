"""Notes on a PK model's priors, its tables, and its agreement with NONMEM."""

WORDS = {
    "all_prior": "It rests almost wholly on the prior, and the data say little of it.",
    "prior_share": "About {share:.0%} of its variance comes from the prior.",
    "table_option": "{place}: {option} in $TABLE is not followed.",
    "table_items": "$TABLE asks for {items:list all}, which cannot be computed here. The tables have NaN there.",
    "fitted_records": "The tables hold only the records that took part in the fit. {error}",
    "item_failed": "{item} could not be computed, and is NaN. {error}",
    "item_not_finite": "{item} has no finite value on {records:count record}, and is NaN there.",
    "no_estimates": "{file} has no final estimates for this model, and was not used.",
    "better_modes": "NONMEM's objective is ours when each subject's individual estimates are sought from zero "
    "({from_zero:.3f}). Some subjects have better ones than that search finds, which give {ours:.3f}.",
    "objectives_differ": "WARNING: at NONMEM's estimates our objective differs from NONMEM's by {gap:+.3f}. That is "
    "expected if the data, the method or the stream have changed since that run, or TOL was low. If not, compare "
    "individuals.csv with NONMEM's .phi file before you trust these results.",
}
