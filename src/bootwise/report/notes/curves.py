"""Notes on curves and on the unknowns that are read from them."""

WORDS = {
    "poor_starts": "The given starting values {ended}. A search found a better fit, which is used.",
    "stopped_at": "stopped at a residual sum of squares of {rss:.5g}",
    "no_finite_fit": "gave no finite fit",
    "other_optimum": "WARNING: another start found a different optimum, with a residual sum of squares of {other:.5g} "
    "against {best:.5g}. The data cannot rule it out. The better is used, and every replicate starts from it, so the "
    "intervals may not allow for the other.",
    "misfit": "WARNING: the curve misses the mean response at each x by more than the scatter there explains, so the "
    "formula may be wrong. A narrow band does not show that it is right.",
    "upside_down": "The fit has bottom above top, so the two have changed places and hill has the opposite sign. A "
    "falling curve has a negative hill. Check any value that you fixed, bounded, shared or gave as a start.",
    "set_aside": "Left out of the joint fit: {by} {levels:list 12}. The data do not determine their own parameters, "
    "even with the shared ones known.",
    "tangled": "The data say least about {names:list}. Fix or bound one, or give starts.",
    "at_a_limit": "WARNING: the fit keeps improving as {names:list} {names:goes|go} to infinity or zero, as when the "
    "data reach no plateau, so the data give a limit on one side only. The curve is well determined within the data. "
    "For finite values, widen the range of x, or hold one with --fix.",
    "unknowns_left_out": "Of {rows:count row} of unknowns, these were left out: {why:list}.",
    "unknowns_unnamed": "The unknowns have no column 'sample', so each row is a sample, and they are numbered.",
    "unknowns_ungrouped": "The unknowns have no column '{by}', so each is read from every group's curve.",
    "beyond_the_curve": "Its response is beyond the curve's range, so its {predictor} has no estimate, and is "
    "unbounded {above:if above. Dilute it, and measure it again.|below.}",
    "outside_the_standards": "It lies outside the standards ({low:g} to {high:g}), where no data show that the formula "
    "holds. The interval does not allow for that.",
    "not_quantifiable": "It is outside the range in which a reading is quantified: among the standards that are not "
    "blanks, with a CV of {most}% or less.",
    "not_recovered": "WARNING: these standards are read back over 20% from their true values, though readings there "
    "are precise: {standards:list}. Check their wells, the formula and the weights.",
    "discordant_rows": "WARNING: its repeated measurements differ far more than the standards' do, so its interval is "
    "too narrow. Check those rows.",
}
