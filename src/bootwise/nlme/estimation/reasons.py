"""Words for the ways in which a mixed-effects fit can fail, with those that only such a fit has."""

from bootwise.core import reasons

EXPLANATIONS = reasons.EXPLANATIONS | {
    "not_integrated": "The solver gave up: the amounts grew without limit, reached no steady state, or needed "
    "more steps than it may take.",
    "swapped": "Two subpopulations changed places, and so their parameters' names. Order them, as by making "
    "one a multiple of the other with a bound of 1.",
    "flat_mode": "A subject's mode turned flat, where Laplace's objective has no minimum. Try --method imp.",
}
