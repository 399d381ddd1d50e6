"""Commands that are printed for the user to paste, written as the user's shell reads them."""

import re
import shlex
import sys
from collections.abc import Iterable
from functools import cache

_POWERSHELLS = ("powershell", "pwsh")
"""Windows PowerShell 5, and PowerShell 7."""
_CONTINUATIONS = {"cmd": "^", **dict.fromkeys(_POWERSHELLS, "`")}


@cache
def user_shell() -> str:
    """Name the shell that started this process. On Windows it may be cmd, a PowerShell, or Git's bash."""
    if sys.platform != "win32":
        return "sh"
    from shellingham import ShellDetectionFailure, detect_shell

    try:
        return str(detect_shell()[0])
    except (ShellDetectionFailure, OSError):
        return "cmd"


def quoted(word: object) -> str:
    """Write a path or an option's value as one word of a command."""
    text, shell = str(word), user_shell()
    if shell not in _CONTINUATIONS:
        return shlex.quote(text)
    if re.fullmatch(r"[\w.:/\\=+-]+", text):
        return text
    if shell in _POWERSHELLS and re.search('[$`"“”„]', text):
        passed = text if shell == "pwsh" else _escaped(text, '\\"')
        return "'" + re.sub("['‘’‚]", r"\g<0>\g<0>", passed) + "'"
    return '"' + _escaped(text, '""') + '"'


def joined(words: Iterable[object]) -> str:
    return " ".join(map(quoted, words))


def continuation() -> str:
    """Give the mark that carries a command on to the next line."""
    return _CONTINUATIONS.get(user_shell(), "\\")


def _escaped(text: str, quote: str) -> str:
    """A Windows program splits its own command line, and takes backslashes before a double quote in pairs."""
    return re.sub(r'(\\*)"', lambda match: match[1] * 2 + quote, text)
