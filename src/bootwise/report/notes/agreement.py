"""Notes on agreement."""

WORDS = {
    "range": "CCC and the ICCs depend on the range of the subjects: the same errors give a higher value in a more "
    "varied group. The limits of agreement and the repeatability do not.",
    "dependent": "Every pair counts equally. The pairs are not independent, so there are no textbook intervals.",
    "many": "Among many features some intervals will miss, unless they are --simultaneous. features.csv ranks "
    "them all.",
    "increases_only": "repeatability_percent is the threshold for a rise alone. The threshold for a fall is smaller: "
    "it is detectable_decrease.",
    "missing": "This feature is missing for {units:count unit}, which it leaves out.",
    "unrated": "The ICCs need every rater's value, so {lost:,} of {rows:,} rows are left out. If one rater lacks many, "
    "leave that one out of --raters.",
    "falling": "WARNING: {features:if in at least one feature, |}one method falls as the other rises. Passing and "
    "Bablok's line assumes that they rise together: do not use it.",
    "at_level": "at a {log:if geometric |}mean of {level}",
    "reads": "{size}{log:if %|} {lower:if lower|higher}",
    "bias_changes": "The bias changes with the level ({p}): {names[1]} reads {reads[0]} than {names[0]} {at[0]}, and "
    "{reads[1]} {at[1]}.",
    "spread_changes": "The spread changes with the level ({p}): the SD of the differences {log:if of logarithms |}is "
    "{sds[0]} {at[0]}, and {sds[1]} {at[1]}.",
    "not_constant": "WARNING: {finding} So one {bias:if bias and one pair of limits|pair of limits and one "
    "repeatability} do not hold over the whole range. {given:if Use the limits that follow the level, which "
    "limits.csv and the Bland-Altman plot give with their intervals.|For limits that follow the level, analyse these "
    "two with --pair, and without --metric.}",
    "negative_spread": "WARNING: a straight line fits the spread badly: it falls below zero at one end of the range. "
    "No limits are given there, and those nearby are too narrow.",
    "try_other_scale": "{log:if Without|On} logarithms, neither the bias nor the spread is seen to change. Try "
    "{log:if leaving out --log|--log, which gives ratios}.",
    "even_on_logarithms": "On logarithms the spread is not seen to change, though the bias is. Try --log, which gives "
    "ratios.",
}
