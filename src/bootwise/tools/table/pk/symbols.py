"""The usual symbols of pharmacokinetics, for the names that modellers give them."""

import re

_SYMBOLS = [
    (r"cl", "CL", "clearance"),
    (r"vd?", "V", "volume of distribution"),
    (r"vc", "Vc", "central volume of distribution"),
    (r"vp(\d?)", r"Vp\1", "peripheral volume of distribution"),
    (r"v(\d)", r"V\1", "volume of distribution"),
    (r"q(\d?)", r"Q\1", "intercompartmental clearance"),
    (r"ka", "Ka", "absorption rate constant"),
    (r"t?lag|alag1?", "Tlag", "lag time"),
    (r"mtt", "MTT", "mean transit time"),
    (r"mat", "MAT", "mean absorption time"),
    (r"dur", "D", "duration of zero-order input"),
    (r"f(\d)", r"F\1", "bioavailability"),
    (r"vmax", "Vmax", ""),
    (r"km", "Km", "Michaelis constant"),
    (r"k(in|out|tr|e0|el?)", r"k\1", ""),
    (r"emax", "Emax", ""),
    (r"imax", "Imax", ""),
    (r"ec50", "EC50", ""),
    (r"ic50", "IC50", ""),
    (r"e0", "E0", ""),
]
"""A name in lower case, its symbol, and its meaning where the name leaves no doubt of it."""
_OVER_F = re.compile(r"CL|V[cp]?\d?|Q\d?")


def symbol_of(name: str, apparent: bool = False) -> tuple[str, str]:
    """Give a name's symbol and meaning. `apparent` says that the doses' bioavailability is unknown."""
    for pattern, form, meaning in _SYMBOLS:
        if match := re.fullmatch(pattern, name.lower()):
            symbol = match.expand(form)
            return (
                (f"{symbol}/F", f"apparent {meaning}") if apparent and _OVER_F.fullmatch(symbol) else (symbol, meaning)
            )
    return name, ""
