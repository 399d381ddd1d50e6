"""Notes on the checks of a PK model."""

WORDS = {
    "unsolved": "{failed:count simulation} of {total:,} had a subject that could not be solved. They are left out, so "
    "the rest may understate the model's spread.",
    "bad_hazard": "{failed:count simulation} had a hazard that was undefined, negative or vast. They are left out, so "
    "the rest may understate the model's spread.",
    "limits_guessed": "The limits of quantification differ, and no column says which each row has, so a subject with "
    "no censored value took that of its neighbour in the file. Give each row's limit in a column {column}.",
    "left_out": "Left out: {count:count observation} with no value of --x{edges:if , or one outside --edges|}.",
    "fewer_bins": "A panel has fewer than {bins} bins where it has fewer different values.",
    "linear_axis": "Where DV is a logarithm already, its axis stays linear.",
    "off_the_scale": "Observations of zero or less ({count:,}) are counted, but are off the log scale.",
    "logarithms_undone": "Where DV is a logarithm, these are statistics of the value itself.",
    "no_samples": "No subject's samples give {statistic}. A concentration needs a sample on each side. An area needs "
    "three samples within it, and one at or past its end.",
    "median_used": "{statistic}: over 5% of the values are not positive, so both sides use the median over subjects.",
    "fewer_simulations": "The NPDE come from {made:,} of the {asked:,} simulations asked for. The others could not be "
    "solved, or would not fit in memory.",
    "discrete": "Counts, scores and events have no NPDE. The table of residuals gives each count or score its NPD.",
}
