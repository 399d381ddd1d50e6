"""Expression trees. Equal expressions are one object, so a tree is a graph with its common parts shared."""

from __future__ import annotations

import threading
from collections.abc import Callable, Container, Iterable, Iterator, Mapping
from typing import Any
from weakref import WeakValueDictionary

COMPARISONS = ("<", "<=", ">", ">=", "==", "!=")


class Node:
    """An operation on other nodes, or a leaf with a `value`: a `number`, `text`, `name`, or a kind of the caller's."""

    __slots__ = ("op", "args", "value", "depth", "__weakref__")
    op: str
    args: tuple[Node, ...]
    value: Any
    depth: int

    _known: WeakValueDictionary[Any, Node] = WeakValueDictionary()
    _lock = threading.Lock()

    def __new__(cls, op: str, *args: Node, value: Any = None) -> Node:
        key = (op, tuple(map(id, args)), value)
        with cls._lock:
            node = cls._known.get(key)
            if node is None:
                node = cls._known[key] = super().__new__(cls)
                node.op, node.args, node.value = op, args, value
                node.depth = 1 + max((arg.depth for arg in args), default=0)
            return node

    def __reduce__(self) -> tuple[Any, ...]:
        return rebuilt, (flattened(self),)

    def __repr__(self) -> str:
        return f"{self.op}({', '.join(map(repr, self.args or [self.value]))})"


def number(value: float) -> Node:
    return Node("number", value=float(value))


def name(text: str) -> Node:
    return Node("name", value=text)


ZERO, ONE = number(0), number(1)


def walk(roots: Iterable[Node], stop: Container[Node] = ()) -> list[Node]:
    """List every node once, each after its operands. It does not look inside the nodes in `stop`."""
    done: dict[Node, None] = {}
    stack: list[tuple[Node | None, Iterator[Node]]] = [(None, iter(roots))]
    while stack:
        for node in stack[-1][1]:
            if not node.args or node in stop:
                done[node] = None
            elif node not in done:
                stack.append((node, iter(node.args)))
                break
        else:
            if (parent := stack.pop()[0]) is not None:
                done[parent] = None
    return list(done)


def words_in(roots: Iterable[Node]) -> list[str]:
    """The names and the quoted texts that the expressions hold."""
    return [node.value for node in walk(roots) if node.op in ("name", "text")]


def leaves(roots: Iterable[Node], op: str) -> list[Any]:
    """The values of the leaves of one kind, in order of appearance."""
    return [node.value for node in walk(roots) if node.op == op]


def is_model_value(node: Node) -> bool:
    """Whether it is a leaf that the data alone do not give, such as a parameter, a random effect or an amount."""
    return not node.args and node.op not in ("number", "text", "name")


def depending(roots: Iterable[Node], test: Callable[[Node], bool]) -> set[Node]:
    """The nodes that pass the test, and all that are computed from them."""
    found: set[Node] = set()
    for node in walk(roots):
        if test(node) or not found.isdisjoint(node.args):
            found.add(node)
    return found


def frontier(roots: Iterable[Node], inside: Container[Node]) -> list[Node]:
    """The largest subexpressions that are not among the nodes `inside`, leaving out plain numbers and texts."""
    roots = list(roots)
    used = roots + [arg for node in walk(roots) if node in inside for arg in node.args]
    return [node for node in dict.fromkeys(used) if node not in inside and node.op not in ("number", "text")]


def substitute(root: Node, replacements: Mapping[Node, Node], build: Callable[..., Node] = Node) -> Node:
    if not root.args:
        return replacements.get(root, root)
    new: dict[Node, Node] = {}
    for node in walk([root], stop=replacements):
        if node in replacements:
            new[node] = replacements[node]
        else:
            new[node] = build(node.op, *map(new.__getitem__, node.args)) if node.args else node
    return new[root]


def flattened(root: Node) -> list[tuple[str, list[int], Any]]:
    """Give a row for each node: its operation, the rows of its operands, and its value. `rebuilt` undoes this."""
    position = {node: i for i, node in enumerate(walk([root]))}
    return [(node.op, [position[arg] for arg in node.args], node.value) for node in position]


def rebuilt(rows: list[tuple[str, list[int], Any]]) -> Node:
    nodes: list[Node] = []
    for op, args, value in rows:
        nodes.append(Node(op, *(nodes[i] for i in args), value=value))
    return nodes[-1]
