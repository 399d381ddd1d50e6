"""The words for the notes on a result's interval."""

WORDS = {
    "not_bootstrapped": "There is no valid estimate ({reason:reason}), and so no interval. {explanation}",
    "withheld": "No interval: {obstacle}",
    "one_unit": "it rests on one unit or cluster alone, so the data cannot show how it would vary.",
    "unpaired": "it changes when one sample alone is put in another order, so the samples seem to be pairs. They were "
    "drawn apart. Give paired=True, or one table with a row for each pair.",
    "few_valid": "only {valid:,} of {attempts:,} replicates were valid{ran_off:if  or had their best fit at infinity "
    "or zero|}, fewer than the {required:.0%} required. The standard error and bias describe the valid ones alone.",
    "few_replicates": "{valid:count valid replicate} {valid:is|are} too few for this level. It takes {least:,}, and "
    "at least 1,000 for steady limits.",
    "fallback": "This is the {used:interval} interval, since the {asked:interval} interval is undefined: {obstacle}.",
    "infinite": "the estimate is infinite",
    "on_bound": "the estimate lies on a bound",
    "all_one_side": "the replicates lie on one side of the estimate",
    "no_acceleration": "leaving out one unit either never changes the estimate or gives an invalid one",
    "too_skewed": "the skewness is too great for so few units",
    "no_errors": "too many standard errors are zero, infinite or undefined",
    "no_ranks": "too many inner bootstraps had no valid replicate",
    "inner_failed": "The refits within {lost:,} valid replicates failed, and the interval rests on the others.",
    "extreme": "WARNING: a limit is the most extreme replicate, so the interval may be too narrow. Use {enough:,} "
    "replicates or more.",
    "out_of_reach": "WARNING: a limit is the most extreme replicate, so the interval may be too narrow. No practical "
    "number of replicates would reach it: there are too few units for this level.",
    "extreme_rank": "WARNING: a limit is the most extreme replicate. Raise --inner and -B, though the units may be "
    "too few.",
    "no_variation": "WARNING: there is no variation: "
    "every replicate equals the estimate. The interval has no width, which shows that these "
    "data cannot measure the uncertainty, and not that there is none.",
    "one_sided": "WARNING: no replicate lies {below:if below|above} the estimate, as with a minimum, a maximum or a "
    "few tied values. A resample cannot go beyond the data, so the true value may well lie beyond that limit, and the "
    "interval does not have its stated coverage.",
    "narrow": "WARNING: coverage may be short: with only {units} units, this kind of interval is usually too narrow. "
    "The default interval does better.",
    "long_tail": "WARNING: coverage may be short: a few extreme values decide this result, and so small a sample may "
    "lack still more extreme ones.",
    "far_quantile": "Too few units lie beyond this quantile for the data to set a limit on that side.",
}
