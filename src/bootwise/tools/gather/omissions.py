"""What could have been done with a run, and was not."""

from collections.abc import Sequence

from bootwise.report.sections import Summary
from bootwise.tools.gather.additions import Addition
from bootwise.tools.registry import TOOLS

_NO_BOOTSTRAP = "No bootstrap was run, so any intervals are asymptotic (-B)."
_NO_REPLAY = "The audit log records no replay of the run from its folder (bootwise replay)."


def omissions(summary: Summary, added: Sequence[Addition], replayed: bool) -> dict[str, str]:
    """Give a sentence for each, by its key. An addition that could not be read does not count as done."""
    read = [each for each in added if each.readable]
    done = {each.kind for each in read}
    done |= {what for each in read for key, what in each.tool.covers.items() if each.summary.get(key)}
    done |= {key for key, was in (("bootstrap", summary["replicates"]["attempted"]), ("replay", replayed)) if was}
    possible = {key: text for tool in TOOLS.values() for key, text in tool.omissions(summary, done).items()}
    possible = {"bootstrap": _NO_BOOTSTRAP, **possible, "replay": _NO_REPLAY}
    unread = {each.kind for each in added} - done
    return {
        key: f"Nothing that bootwise {key} saved could be read." if key in unread else sentence
        for key, sentence in possible.items()
        if key not in done
    }
