"""The words for the notes on a run as a whole, and on its permutation test."""

WORDS = {
    "improved": "Started from a replicate's estimates, the fit to the original data improved from an objective of "
    "{before:.3f} to {after:.3f}. That is now the fit, and every replicate was fitted again from it.",
    "far_tails": "WARNING: coverage may be short: each simultaneous interval reaches far into tails that so few units "
    "cannot show. In simulations, 95% intervals for many skewed results all held in about 90% of studies.",
    "rough": "WARNING: with only {count} {clustered:if cluster|unit}s, the {method:interval} interval is rough, and "
    "usually too narrow.",
    "one_block": "WARNING: {stratified:if each stratum has|there is} only one {clustered:if cluster|unit}, so every "
    "resample would be the same. The data cannot show how the estimate would vary.",
    "lone_sample": "WARNING: a sample of one value is in every resample, so its variation is missing from the "
    "intervals: {samples:list}.",
    "lone_stratum": "WARNING: a stratum of one {clustered:if cluster|unit} is in every resample, so its variation is "
    "missing from the intervals: {strata:list}. Merge it with another.",
    "raised": "{type} was raised in {count:,} of the replicates, first with: {message}",
    "stopped": "WARNING: the run stopped early, since each of its first {attempted} replicates failed.",
    "conditional": "The results are conditional on the valid replicates. If those that failed were the extreme ones, "
    "the intervals are too narrow.",
    "block_length": "The data suggest a block length of {suggested:,}, {same:if as used here|and {used:,} was used}. "
    "The rule of Politis and White (2004, corrected in 2009) gives {by_rule:,}, which is doubled for intervals, up to "
    "a third of the series.{short:if  Shorter blocks lose dependence, which usually makes intervals too narrow.|}",
    "order": "WARNING: a result depends on the order of the rows, which each join between blocks breaks. That biases "
    "its replicates by about {bias:.1f} standard errors. Under a length of {least:,} the interval is not to be "
    "trusted. For an autocorrelation, it is better to put the lagged values in a column of their own.",
    "few_blocks": "WARNING: coverage may be short: the data hold only {blocks} whole blocks. In short series with "
    "strong dependence, default 95% intervals were measured to cover 93%, and 86% at half the suggested length.",
    "unshuffled": "Shuffling {column} never changed it, so its permutation test says nothing.",
    "undefined": "The result was undefined in {undefined:,} of the {arrangements:,} arrangements, and its permutation "
    "test rests on the others.",
}
