"""The notes that a paper's reader needs, as footnotes: facts, with no option, file or advice.

A note that has no words here is for the analyst alone. One about some results follows their labels and a colon.
"""

import re
from collections.abc import Mapping

from bootwise.core.notes import Note
from bootwise.report.notes import filled

_NARROW = "may be too narrow"
_OF_RESULTS = {
    "agreement.missing": "missing for {units:count subject}.",
    "curves.beyond_the_curve": "the response was beyond the range of the standard curve.",
    "curves.outside_the_standards": "outside the range of the standards ({low:g} to {high:g}), so extrapolated.",
    "curves.not_quantifiable": "outside the range that was quantified with a CV of {most}% or less.",
    "curves.discordant_rows": "its measurements differed far more than the standards' did, so the CI is too narrow.",
    "intervals.withheld": "no CI is given, since {obstacle}",
    "intervals.one_unit": "it rests on one subject or cluster.",
    "intervals.unpaired": "the samples seem to be paired, and were resampled apart.",
    "intervals.few_valid": "only {valid:,} of {attempts:,} resamples gave a value.",
    "intervals.few_replicates": "there were too few resamples ({valid:,}).",
    "intervals.fallback": "the CI is the {used:interval} interval, since {obstacle}.",
    "intervals.extreme": f"a limit is the most extreme resample, so the CI {_NARROW}.",
    "intervals.out_of_reach": f"a limit is the most extreme resample, so the CI {_NARROW}.",
    "intervals.extreme_rank": f"a limit is the most extreme resample, so the CI {_NARROW}.",
    "intervals.no_variation": "every resample gave the same value, so the CI does not measure its uncertainty.",
    "intervals.one_sided": "no resample lay {below:if below|above} the estimate, so the CI is too short on that side.",
    "intervals.narrow": f"with so small a sample, the CI {_NARROW}.",
    "intervals.long_tail": f"a few extreme values decide the estimate, so the CI {_NARROW}.",
    "intervals.far_quantile": "too few values lie beyond this quantile to set a limit on one side.",
    "nca.some_profiles": "from {used:,} of {profiles:,} profiles.",
    "nca.no_period_effects": "not adjusted for period.",
    "nca.one_treatment": "{subjects:count subject} had only one of the two treatments.",
    "nca.unequal_ends": "the two areas end at different times.",
    "pk.all_prior": "determined almost wholly by the prior.",
    "pk.prior_share": "about {share:.0%} of its sampling variance comes from the prior.",
    "resampling.selected": f"it rests on an effect that the search could leave out, so the CI {_NARROW}.",
    "resampling.absent": "absent from the model that was chosen in {absent:,} of {attempts:,} resamples.",
    "resampling.beyond_curve": "it rests on a sample beyond the range of the standard curve.",
    "resampling.no_value_at_limit": f"the CI {_NARROW}.",
    "resampling.refused": "the group could not be analysed.",
    "selection.no_error": f"the CI {_NARROW}.",
    "statistics.leaves_out": "{rows:count row} with no {columns:join  or } {rows:was|were} left out.",
    "statistics.at_an_end": "exactly {value:g} in these data, and so in every resample.",
    "statistics.median_not_reached": "the median was not reached by the last follow-up, at {end:g}.",
    "statistics.past_follow_up": "follow-up ended at {end:g}.",
    "statistics.few_at_risk": f"it rests on {{rows:,}} at risk, so the CI {_NARROW}.",
}
_OF_A_RUN = {
    "agreement.falling": "{features:if In at least one feature, one|One} method fell as the other rose, which "
    "Passing-Bablok regression assumes it does not.",
    "agreement.not_constant": "{finding} So a single {bias:if bias and |}pair of limits does not hold over the range.",
    "agreement.negative_spread": "The fitted SD falls below zero at one end of the range, near which the limits are "
    "too narrow.",
    "curves.other_optimum": "The fit had a second optimum, which the data cannot rule out and the CIs may not cover.",
    "curves.misfit": "The curve showed a lack of fit (P < 0.01).",
    "curves.set_aside": "Left out, since the data did not determine their curves: {by} {levels:list 12}.",
    "curves.at_a_limit": "The best fit had {names:list} at infinity or zero.",
    "curves.not_recovered": "Some standards were read back over 20% from their true values: {standards:list}.",
    "fit.flat_mode": "Laplace's approximation was poor for some subjects, whose likelihood was flat.",
    "fit.one_response": "Every observation was {value:g}.",
    "fit.unidentified": "The data did not identify {names:list all}.",
    "fit.sampling_error": "The objective function has a sampling error of about {error:.2g}.",
    "fit.solver_unchecked": "The numerical error of the solver could not be checked.",
    "fit.solver_error": "The objective function has a numerical error of about {difference:.2g}.",
    "fit.out_of_time": "The fit was stopped by a time limit.",
    "fit.flip_flop": "A flip-flop solution had an objective function value {lead:.1f} lower.",
    "fit.corner": "The objective function was not smooth for some subjects, and is uncertain by a few units.",
    "fit.stalled": "The fit ended at a point where the objective function was not smooth.",
    "fit.zero_spread": "Estimated at zero, or next to it: {names:list all}.",
    "fit.boundary": "Estimated on a boundary, where a CI may not have its stated coverage: {names:list all}.",
    "nca.route_guessed": "The route was inferred from the data: {routes:join  and }.",
    "nca.mixed_doses": "The means pool doses from {least:g} to {most:g}.",
    "nca.unequal_doses": "The ratios are not corrected for the treatments' different doses ({doses:list}).",
    "nca.no_nca": "Too few samples followed any one dose for a noncompartmental analysis.",
    "nca.highly_variable": "The within-subject CV of the reference was {cv:.1f}% for {parameter}. The limits were not "
    "scaled.",
    "nca.flag": "In {profiles:count profile}, {what}",
    "nca.poor_fit": "the terminal fit had an adjusted R² under 0.8.",
    "nca.extrapolated": "over 20% of the area was extrapolated.",
    "nca.carry_over": "the predose concentration was over 5% of the peak.",
    "nca.no_slope": "no terminal slope could be fitted.",
    "nca.all_blq": "nothing was measurable after the dose.",
    "nca.not_steady": "steady state may not have been reached.",
    "nca.late_start": "the first sample was too late to define the area.",
    "nlme_data.missing": "{column} was missing for {subjects:count subject}, and had no effect there.",
    "regression.collinear": "Some terms were collinear.",
    "regression.separated": "The model predicted {rows:count observation} perfectly "
    "({complete:if complete|quasi-complete} separation).",
    "regression.monotone": "The partial likelihood had no finite maximum.",
    "regression.not_proportional": "Hazards were not proportional in {terms:list}, so {terms:its hazard ratio is an "
    "average|their hazard ratios are averages} over the follow-up.",
    "regression.not_binomial": f"The counts varied {{times:.1f}} times as much as binomial ones, so CIs {_NARROW}.",
    "regression.overdispersed": "The counts varied {times:.1f} times as much as Poisson counts, which only a bootstrap "
    "CI allows for.",
    "runs.far_tails": f"With so small a sample, the simultaneous CIs {_NARROW}.",
    "runs.rough": f"With only {{count}} {{clustered:if cluster|sampling unit}}s, the CIs {_NARROW}.",
    "runs.one_block": "{stratified:if Each stratum had|There was} only one {clustered:if cluster|sampling unit}.",
    "runs.lone_sample": "A sample of one value adds no variation to the CIs.",
    "runs.lone_stratum": "A stratum of one {clustered:if cluster|sampling unit} adds no variation to the CIs.",
    "runs.stopped": "Resampling was stopped, since each of the first {attempted} resamples failed.",
    "runs.order": "Resampling in blocks biased a result that depends on order, by about {bias:.1f} standard errors.",
    "runs.few_blocks": f"The series held only {{blocks}} whole blocks, so the CIs {_NARROW}.",
    "selection.failed": "Some candidate models could not be fitted, and so were not tested.",
    "selection.failed_rivals": "{count:count model} next to the final one could not be fitted.",
    "selection.misfit": "The final model failed its simulation-based checks, so the CIs may mislead.",
    "selection.vague": "The data hardly identified {names:list}.",
}
FOR_READERS = _OF_RESULTS | _OF_A_RUN
_ADVICE = re.compile(r"--\w|bootwise |\.csv|^(Check|Choose|Dilute|Fix|Give|It takes|Leave|Merge|Raise|Remove|Try|Use) ")


def caution(note: Note, labels: Mapping[str, str]) -> str:
    """Word a note for a reader, or give nothing. `labels` are the table's, by the results' names."""
    if note.code == "core.verbatim":
        return without_advice(note["text"])
    if note.code not in FOR_READERS:
        return ""
    fields = dict(note.fields)
    if isinstance(names := fields.get("names"), tuple):
        fields["names"] = tuple(dict.fromkeys(labels.get(str(name), str(name)) for name in names))
    for key, own in note.fields:
        if isinstance(own, Note) and (own.code in FOR_READERS or key == "what"):
            if not (inner := caution(own, labels)):
                return ""
            fields[key] = inner
    return filled(FOR_READERS[note.code], fields)


def without_advice(text: str) -> str:
    """For a note that was saved as words alone, as in formats 1 and 2."""
    sentences = re.split(r"(?<=\.) (?=[A-Z-])", text.removeprefix("WARNING: "))
    return " ".join(sentence for sentence in sentences if not _ADVICE.search(sentence))
