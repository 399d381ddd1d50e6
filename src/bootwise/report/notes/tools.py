"""Notes of `profile` and `gather`."""

WORDS = {
    "unbounded": "{name} has no {side} limit: the data do not rule out even {at}.",
    "at_bound": "{name} reaches its {side} bound of {at} before the objective has risen enough, and stops there.",
    "at_jump": "{name} has its {side} limit where the objective jumps past the critical rise, at {at}.",
    "not_found": "{name} has no known {side} limit, since the held fits failed. It lies beyond {at}.",
    "no_bootstrap_interval": "The run gives no bootstrap interval for {names:list}. Its own report says why.",
    "final_model": "All of these intervals take the final model as given, and ignore the search that chose it.",
    "other_data": "Chapter {chapter} is of another data file than chapter {last}, and numbers its own units.",
    "other_rows": "Chapter {chapter} chooses its rows otherwise than chapter {last}.",
    "choice_ignored": "The intervals of chapter {last} take its model as given, and ignore how it was chosen. "
    "{repeated:if Those of chapter {chapter} allow for its search|No search was bootstrapped}.",
    "gap": "In chapter {chapter}, {gap}",
    "further_runs": "The audit log has {count:count further run} of these data, not shown: {names:list 20}.",
    "limits_differ": "The limits of {names:list} are not those in the saved summary.json. These are computed from the "
    "replicates by this release. The saved ones came from another release, or were edited.",
}
