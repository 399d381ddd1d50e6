"""A search, in words for the page and the methods paragraph."""

from collections.abc import Sequence

from bootwise.core.errors import listing
from bootwise.nlme.data.relations import Relation
from bootwise.pk.selection.covariates.original import OriginalSearch
from bootwise.pk.summary import METHOD_NAMES, objective_of
from bootwise.tables.frames import label

_ALL = 1000
_FACTORS = {
    "linear": "1 + θ ({x} - {m})",
    "hockey-stick": "1 + θ ({x} - {m}), with one θ on each side",
    "power": "({x} / {m})^θ",
    "exponential": "exp(θ ({x} - {m}))",
    "logit": "exp(θ ({x} - {m}))",
    "additive": "θ ({x} - {m})",
    "categorical": "1 + θ where {x} is not {m}",
}


def relation_words(relation: Relation) -> str:
    return f"{relation.name} ({relation.form})"


def factors(relations: Sequence[Relation]) -> str:
    """What each relation multiplies its variable by, or adds to it."""
    return "; ".join(
        f"{'the odds of ' if each.odds else ''}{each.target} {'+' if each.added else '×'} "
        + _FACTORS[each.form]
        .removeprefix("1 + " if each.added else "")
        .format(x=each.column, m=label(each.centre))
        .join("[]")
        for each in relations
    )


def procedure_of(original: OriginalSearch, referenced: bool) -> str:
    candidates, final = original.candidates, original.final
    tested = [
        f"{ladder.name} ({', then '.join(relation.form for relation in ladder.relations)})"
        for ladder in candidates.ladders
        if len(ladder.forms) > 1
    ]
    words = {"forward": "forward inclusion at p < {:g}", "backward": "backward elimination at p > {:g}"}
    steps = " and then ".join(words[direction].format(level) for direction, level in original.tests.levels.items())
    first, last = (
        listing(map(relation_words, candidates.relations(state)), _ALL) for state in (candidates.first, original.state)
    )
    return (
        f"Covariates of the nonlinear mixed-effects model were chosen stepwise by likelihood-ratio tests, with {steps}"
        f"{f', from a model with {first}' if first else ''}. The candidates were {listing(tested, _ALL)}, "
        f"each centred on {'its reference, or else ' if referenced else ''}its median or commonest level. "
        f"Models were fitted by {METHOD_NAMES[str(final.problem.method)]} on "
        f"{len(final.problem.responses):,} observations. The final model had {last or 'no relation'}"
        f"{objective_of(final, original.first_ofv)}."
    )
