"""What could have been done with a run, and was not."""

from collections.abc import Sequence

from bootwise.report.sections import Summary
from bootwise.runs.results.gathering.additions import Addition

_SENTENCES = {
    "bootstrap": "No bootstrap was run, so any intervals are asymptotic (-B).",
    "check": "No check was run (bootwise check).",
    "ppc": "No posterior predictive check was made (bootwise check, on a run with replicates).",
    "influence": "The influence of single units was not examined (bootwise check, on a run with replicates).",
    "seeds": "No other seed was tried by a check (bootwise check --seeds).",
    "vpc": "No visual predictive check was made (bootwise vpc).",
    "profile": "No likelihood profile was made (bootwise profile).",
    "coverage": "The intervals' coverage in this design was not measured (bootwise coverage).",
    "forest": "No forest plot of covariates' effects was made (bootwise forest).",
    "simulate": "No regimen or trial was simulated (bootwise simulate).",
    "table": "No table for a manuscript was saved (bootwise table).",
    "replay": "The audit log records no replay of the run from its folder (bootwise replay).",
}
_FOR_ALL = ("bootstrap", "check", "influence", "seeds", "table", "replay")
_POSSIBLE = {"pk": tuple(_SENTENCES), "curve": (*_FOR_ALL, "profile", "coverage")}
_WITHIN_CHECK = ("ppc", "influence", "seeds", "vpc")


def omissions(summary: Summary, added: Sequence[Addition], replayed: bool) -> dict[str, str]:
    """Give a sentence for each, by its key. An addition that could not be read does not count as done."""
    read = [each for each in added if each.readable]
    done = {each.kind for each in read}
    done |= {key for each in read if each.kind == "check" for key in _WITHIN_CHECK if each.summary.get(key)}
    done |= {"forest" for each in read if each.summary.get("effects")}
    done |= {key for key, was in (("bootstrap", summary["replicates"]["attempted"]), ("replay", replayed)) if was}
    possible = set(_POSSIBLE.get(summary["analysis"], _FOR_ALL))
    if "check" not in done or "bootstrap" not in done:
        possible -= {"ppc", "influence", "seeds"}
    if "groups" in summary:
        possible -= {"profile", "coverage"}
    unread = {each.kind for each in added} - done
    return {
        key: f"Nothing that bootwise {key} saved could be read." if key in unread else sentence
        for key, sentence in _SENTENCES.items()
        if key in possible - done
    }
