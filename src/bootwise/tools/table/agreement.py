"""The table of agreement between methods, raters or occasions."""

from bootwise.agreement.fitted import AgreementFit
from bootwise.agreement.metrics import DEMING, LOGARITHMS, PASSING_BABLOK, Metric
from bootwise.tools.table.contents import Contents, TableEntry
from bootwise.tools.table.layout import RunTable

_LABELS = {
    Metric.ccc: "Lin's concordance correlation",
    Metric.pearson: "Pearson correlation",
    Metric.icc_oneway: "ICC(1,1), one-way",
    Metric.icc_agreement: "ICC(2,1), absolute agreement",
    Metric.icc_consistency: "ICC(3,1), consistency",
    Metric.icc_agreement_average: "ICC(2,k), absolute agreement of the mean",
    Metric.icc_consistency_average: "ICC(3,k), consistency of the mean",
    Metric.bias: "Mean difference",
    Metric.sd_difference: "SD of the differences",
    Metric.lower_limit: "Lower limit of agreement",
    Metric.upper_limit: "Upper limit of agreement",
    Metric.within_sd: "Within-subject SD",
    Metric.repeatability: "Repeatability coefficient",
    Metric.within_cv: "Within-subject CV",
    Metric.repeatability_percent: "Repeatability coefficient, for an increase",
    Metric.detectable_increase: "Smallest detectable increase",
    Metric.detectable_decrease: "Smallest detectable decrease",
    Metric.qiba_cv: "Within-subject CV, QIBA's",
    Metric.ratio: "Geometric mean ratio",
    Metric.lower_ratio: "Lower limit of agreement, as a ratio",
    Metric.upper_ratio: "Upper limit of agreement, as a ratio",
    Metric.trend: "Slope of the difference on the mean",
    Metric.trend_intercept: "Intercept of the difference on the mean",
    Metric.residual_sd: "SD of the differences about that line",
    Metric.sd_trend: "Slope of the SD on the mean",
    Metric.sd_intercept: "Intercept of the SD on the mean",
    Metric.deming_slope: "Deming slope",
    Metric.deming_intercept: "Deming intercept",
    Metric.passing_bablok_slope: "Passing-Bablok slope",
    Metric.passing_bablok_intercept: "Passing-Bablok intercept",
}
_ABBREVIATIONS = {"CV": "coefficient of variation", "ICC": "intraclass correlation", "SD": "standard deviation"}


def contents(fitted: AgreementFit, table: RunTable) -> Contents:
    """Where a result is given as a ratio, its logarithm is left out."""
    metrics, sides, features = fitted.metrics, fitted.study.occasions, fitted.study.features
    repeated = [LOGARITHMS[metric] for metric in metrics if metric in LOGARITHMS]
    entries, left_out = [], []
    for feature in features or [""]:
        for metric in metrics:
            name = f"{feature}:{metric.name}" if feature else metric.name
            logged = fitted.log and not (metric.relative or metric.needs_log)
            if metric in repeated:
                left_out.append(name)
            else:
                entries.append(TableEntry(name, _LABELS[metric] + (", log scale" if logged else ""), group=feature))
    first, second = (f"occasion {side}" if features else side for side in sides[:2])
    notes = ["The analysis was of natural logarithms."] if fitted.log else []
    if any(Metric.bias <= metric <= Metric.upper_limit or metric.of_line for metric in set(metrics) - set(repeated)):
        notes.append(f"Differences are {second} minus {first}.")
    if repeated:
        notes.append(f"Ratios are {second} over {first}.")
    if {Metric.lower_limit, Metric.upper_limit} & set(metrics):
        several = ", allowing for several pairs in a subject" if fitted.subjects else ""
        notes.append(f"Limits of agreement are the mean difference ± 1.96 SD{several}.")
    if Metric.repeatability in metrics:
        notes.append("The repeatability coefficient is 2.77 times the within-subject SD.")
    if {*DEMING, *PASSING_BABLOK} & set(metrics):
        notes.append(f"Regression lines are of {second} on {first}.")
    labels = " ".join({entry.label for entry in entries})
    abbreviations = {key: meaning for key, meaning in _ABBREVIATIONS.items() if key in labels}
    design, sample = table.summary["design"], ""
    if design["unit"] == "row":
        sample = f"{design['rows']:,} {'pairs of' if len(sides) == 2 else f'sets of {len(sides)}'} measurements"
    return Contents(
        fitted.title, "Measure", entries, notes=notes, abbreviations=abbreviations, left_out=left_out, sample=sample
    )
