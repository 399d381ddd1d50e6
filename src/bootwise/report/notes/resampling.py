"""The words for the notes on derived results, groups and checks."""

WORDS = {
    "selected": "It rests on an effect that a search can leave out. If that effect is weak, the interval may be too "
    "narrow.",
    "absent": "In {absent:,} of {attempts:,} replicates the chosen model lacks this parameter, so its standard error "
    "and interval come from the others.",
    "beyond_curve": "It rests on an unknown that is beyond the curve's range.",
    "no_value_at_limit": "It could not be computed at the confidence limit of a variance, so the interval may be too "
    "narrow.",
    "refused": "This group could not be analysed. {why}",
    "one_block": "This group has only one {clustered:if cluster|unit}{stratified:if  in each stratum|}, so the data "
    "cannot show how the estimate would vary.",
    "finite_spread": "Where some replicates are infinite, the standard error here is that of the finite ones.",
    "exclusion": "Nothing is left out. To run again without them, give: --where {where}",
}
