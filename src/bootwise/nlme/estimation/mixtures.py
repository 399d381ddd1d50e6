"""Which subpopulation each subject is in, and whether two fits mean the same by their numbers."""

import numpy as np
from scipy.special import softmax

from bootwise.core.errors import InputError, listing
from bootwise.expressions.evaluation import evaluate_by_row
from bootwise.expressions.nodes import Node, leaves
from bootwise.nlme.engine.problem import Problem


def shares(problem: Problem, natural: np.ndarray) -> np.ndarray:
    """Each subpopulation's probability before any observation, by set of parameters, subject and subpopulation."""
    nodes, first = problem.model.replacing(problem.layout.inputs()).mixture, problem.records.first
    found = np.empty((len(natural), problem.subjects, len(nodes)))
    for row, values in enumerate(natural):
        known = {Node("natural", value=k): values[k] for k in leaves(nodes, "natural")}
        for k, node in enumerate(nodes):
            found[row, :, k] = evaluate_by_row(node, problem.records, known)[first]
    return found


def drawn_subpopulations(problem: Problem, natural: np.ndarray, ranks: np.ndarray) -> np.ndarray:
    """Give the subpopulation, from 1, that has each rank between 0 and 1, by set of parameters and subject."""
    return np.asarray(1 + (shares(problem, natural).cumsum(axis=2)[..., :-1] < ranks[..., None]).sum(axis=2))


def refuse_impossible_shares(problem: Problem) -> None:
    """Stop unless the shares at the starts are probabilities that add up to 1."""
    if problem.model.mixture:
        found = shares(problem, problem.layout.start()[None])[0]
        if (wrong := ~((found >= 0).all(axis=1) & np.isclose(found.sum(axis=1), 1))).any():
            raise InputError(
                f"At the starting values, the subpopulations' shares are {listing(f'{p:g}' for p in found[wrong][0])}. "
                "They must lie between 0 and 1, and add up to 1. Change the starts or the bounds."
            )


def share_parameters(problem: Problem) -> list[int]:
    """The elements of the natural vector on which the shares depend."""
    return leaves(problem.model.replacing(problem.layout.inputs()).mixture, "natural")


def probabilities(parts: np.ndarray, subjects: int) -> np.ndarray:
    """Each subject's probability of each subpopulation given its observations, from the `part`s of its modes."""
    return np.asarray(softmax(-parts.reshape(subjects, -1) / 2, axis=1))


def are_swapped(before: np.ndarray, after: np.ndarray, weights: np.ndarray) -> bool:
    """Whether two subpopulations each hold the subjects that the other held. Both are `probabilities`."""
    counted = weights > 0
    first, second = (each[counted] - weights[counted] @ each[counted] / weights.sum() for each in (before, after))
    together = (weights[counted, None] * first).T @ second
    gains = together + together.T - np.add.outer(np.diag(together), np.diag(together))
    return bool(gains.max() > 1e-3)
