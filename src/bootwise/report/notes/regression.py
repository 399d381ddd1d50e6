"""Notes on regressions."""

WORDS = {
    "collinear": "WARNING: the data cannot determine {names:list}: the columns are collinear, or a combination of "
    "levels has no rows. No value is given for those. Remove a term, or merge levels.",
    "separated": "WARNING: there is {complete:if complete|quasi-complete} separation: the model predicts {rows:count "
    "row} perfectly, so there is no finite estimate of {ends:list}. Remove a term, or merge levels.",
    "monotone": "WARNING: the likelihood has no maximum, as when a level has no events, so there is no finite "
    "estimate of {ends:list}. Remove a term, or merge levels.",
    "not_proportional": "WARNING: the hazards are plainly not proportional in {terms:list}, so {terms:its hazard "
    "ratio is an average|their hazard ratios are averages} over this study's follow-up. Put such a term in strata(), "
    "or compare groups by restricted_mean() with bootwise stat.",
    "not_binomial": "WARNING: the rows vary {times:.1f} times as much as independent trials would, so the formula is "
    "wrong or these intervals are too narrow. If each row is a litter, a cage or a batch, give --unit line to draw "
    "whole rows.",
    "runs_off": "{name} ({either:if undetermined|tends to {sign}∞})",
    "not_validated": "The model has no finite fit, so it was not validated.",
    "dependent": "Rows that go together are drawn together, so the bootstrap allows for them. The likelihood does "
    "not, so the p and AIC of bootwise compare would mislead.",
    "overdispersed": "The counts vary {times:.1f} times as much as Poisson counts do. The bootstrap allows for that. "
    "The asymptotic intervals, and the p and AIC of bootwise compare, do not.",
}
