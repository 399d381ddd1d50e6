"""Give each variable its direction in the jets, subject by subject.

A subject needs none for a variable that its own records never reach, such as the effect of an occasion that it lacks.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from bootwise.compiled.vectors import DIRECTIONS
from bootwise.expressions.nodes import Node, walk
from bootwise.nlme.engine.equations.ties import Tie


def variables_read(
    roots: Sequence[Node], variables: Sequence[Node], data: Mapping[Node, np.ndarray], starts: np.ndarray
) -> np.ndarray:
    """For each subject and variable, whether a root can depend on it. `data` are the values that the records give.

    A branch is cut where the data never choose it, and a product where they make it zero throughout.
    """

    def somewhere(node: Node, zero: bool) -> np.ndarray | bool:
        return np.logical_or.reduceat((data[node] == 0) == zero, starts[:-1]) if node in data else True

    nobody = np.zeros(len(starts) - 1, bool)
    reached = dict.fromkeys(roots, ~nobody)
    for node in reversed(walk(roots, stop=data)):
        gates: list[np.ndarray | bool] = [True] * len(node.args)
        if node.op == "if":
            gates[1:] = somewhere(node.args[0], False), somewhere(node.args[0], True)
        elif node.op == "*":
            gates = [somewhere(other, False) for other in reversed(node.args)]
        for arg, gate in zip(() if node in data else node.args, gates):
            reached[arg] = reached.get(arg, nobody) | reached[node] & gate
    return np.array([reached.get(variable, nobody) for variable in variables], bool).reshape(-1, len(nobody)).T


@dataclass(frozen=True, eq=False)
class Directions:
    """The arrays have a row for each subject, and a last one in which every variable is read.

    The effects come first, in their order, then the parameters that move the amounts, and then the rest.
    """

    of_variable: np.ndarray
    """For each element of z = (η, θ), its direction, or -1 if it is tied or not read."""
    effects: np.ndarray
    """How many effects have one."""
    solving_turns: np.ndarray
    """How many turns hold a variable on which the amounts depend."""
    turns: np.ndarray

    @classmethod
    def of(cls, read: np.ndarray, effects: int, ties: Mapping[int, list[Tie]], only_observed: set[int]) -> "Directions":
        own = np.vstack([read, np.ones(read.shape[1], bool)])
        for k, partners in ties.items():
            own[:, [tie.effect for tie in partners]] |= own[:, [effects + k]]
            own[:, effects + k] = False
        late = np.isin(np.arange(own.shape[1]) - effects, list(only_observed))
        order, found = np.argsort(late, kind="stable"), np.empty(own.shape, np.int64)
        found[:, order] = np.where(own[:, order], own[:, order].cumsum(axis=1) - 1, -1)
        solving, turns = (np.maximum(-(-part.sum(axis=1) // DIRECTIONS), 1) for part in (own & ~late, own))
        return cls(found, own[:, :effects].sum(axis=1), solving, turns)
