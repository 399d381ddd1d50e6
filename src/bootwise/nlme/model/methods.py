"""The estimation methods: the ways in which a subject's marginal likelihood is approximated."""

from enum import Enum
from typing import Literal, get_args

from bootwise.core.errors import InputError, suggestion

MethodName = Literal["fo", "foce", "focei", "laplace", "imp"]
"""The names by which a user asks for a method."""

CONDITIONAL, INTERACTION, LAPLACIAN, SAMPLED = 1, 2, 4, 8
"""NONMEM's three options and the marginal likelihood, as the bits of a method's value, for the kernels."""


class Method(Enum):
    """A method prints as its public name, and equals that name. Both forms of Laplace's are named "laplace"."""

    FO = 0
    FOCE = CONDITIONAL
    FOCEI = CONDITIONAL | INTERACTION
    LAPLACE = CONDITIONAL | INTERACTION | LAPLACIAN
    LAPLACE_WITHOUT_INTERACTION = CONDITIONAL | LAPLACIAN
    """Only a control stream can ask for this one."""
    IMP = CONDITIONAL | INTERACTION | SAMPLED

    @classmethod
    def named(cls, name: "Method | str") -> "Method":
        """The method that a user means by this name. A method is given back as it is."""
        if isinstance(name, Method):
            return name
        if name not in get_args(MethodName):
            raise InputError(f"'{name}' is not a method. {suggestion(str(name), get_args(MethodName))}")
        return cls[name.upper()]

    @property
    def conditional(self) -> bool:
        """Whether the model is evaluated at each subject's own η, and not linearised about η = 0."""
        return bool(self.value & CONDITIONAL)

    @property
    def interaction(self) -> bool:
        """Whether the residual variance follows η, and is not taken at η = 0."""
        return bool(self.value & INTERACTION)

    @property
    def laplacian(self) -> bool:
        """Whether the curvature at a mode comes from second derivatives, and not from first derivatives alone."""
        return bool(self.value & LAPLACIAN)

    @property
    def sampled(self) -> bool:
        """Whether the marginal likelihood itself is taken, from points round each mode."""
        return bool(self.value & SAMPLED)

    @property
    def with_first_derivatives(self) -> "Method":
        """The method that has the same modes as this one, and needs nothing but first derivatives there."""
        return Method(self.value & ~(LAPLACIAN | SAMPLED))

    def __str__(self) -> str:
        return "laplace" if self.laplacian else self.name.lower()

    def __eq__(self, other: object) -> bool:
        return str(self) == other if isinstance(other, str) else self is other

    def __hash__(self) -> int:
        return hash(str(self))
