"""Symbols that an output's encoding lacks are spelled out, so that ≥ never becomes a question mark."""

import codecs
import sys

SPELLED_OUT = "bootwise-spelled-out"
"""The name of the handler of encoding errors."""

_SPELLINGS = {"≥": ">=", "≤": "<=", "≈": "~", "±": "+/-", "×": "x", "∞": "inf", "√": "sqrt", "χ": "chi", "Δ": "delta "}
_SPELLINGS |= {"²": "^2", "³": "^3", "•": "*", "·": "*", "…": "...", **dict.fromkeys("−–─", "-")}
_SPELLINGS |= dict.fromkeys("µμ", "u")


def encodable(text: str) -> str:
    """Give text that can be printed, also where a script's output goes to a file in a Windows code page."""
    encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
    return text.encode(encoding, SPELLED_OUT).decode(encoding)


def _spelled_out(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeEncodeError)
    lacking = error.object[error.start : error.end]
    return "".join(_SPELLINGS.get(symbol) or ascii(symbol)[1:-1] for symbol in lacking), error.end


codecs.register_error(SPELLED_OUT, _spelled_out)
