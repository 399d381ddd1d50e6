"""A stand-in for the objective near one point: that of the model which is linear in z round each subject's mode.

A subject's deviance is then a quadratic, with the information M in place of half its Hessian. With r the half of its
gradient at η = 0, the subject's part is r'η + log|H| at the mode η = -L H⁻¹ L' r, plus a quadratic in θ. That follows
Ω exactly, through zero variances and perfect correlations, where a quadratic in x fails. Linear and quadratic terms in
x make up what it lacks of the true objective's gradient and curvature.
"""

import math

from bootwise.compiled.kernels import Routine, inlined, kernel
from bootwise.compiled.matrices import dot, factorise, fill, solve
from bootwise.compiled.structs import Floats, Floats2, Ints2, Struct
from bootwise.nlme.engine.optimiser.objective import COLD, Objective
from bootwise.nlme.engine.optimiser.total import begin_total

_FREE, _MOST = 0.4, 0.7
"""The share of the model's own bend that the correction may take away in full, and that which it can only approach."""


class LinearisedModel(Struct):
    """It reads the objective's `x` and the modes in its `reading` slot, and writes its `total`."""

    objective: Objective
    elements: Ints2
    factor: Floats2
    """For each entry of L, its element of the natural vector or -1, and L itself."""
    weights: Floats
    """Those of the slot's rows. In a mixture each has its subpopulation's probability."""
    by_thetas: Floats2
    """The weighted sum of the information about θ."""
    own_ofv: float = 0.0
    own_gradient: Floats
    """These two are what the subjects' parts and the penalty come to at the slot's x."""
    true_ofv: float = 0.0
    true_gradient: Floats
    correction: Floats2
    """What is added to the Hessian."""

    offset: Floats
    shift: Floats
    """From the slot's x, and what that does to θ to first order."""
    by_shift: Floats
    by_factor: Floats2
    pull: Floats
    u: Floats
    eta: Floats
    product: Floats2
    """The product M L."""
    cholesky: Floats2


@Routine
def evaluate_linearised(m: LinearisedModel, task: int) -> None:
    """Give the value and gradient. If the task is COLD, they are the parts' own, with nothing made up."""
    o, total, q = m.objective, m.objective.total, len(m.u)
    begin_total(total, o.x)
    if task == COLD:
        _weigh_rows(m)
    for k in range(len(o.x)):
        m.offset[k] = o.x[k] - o.memory.x[o.reading, k]
    for k in range(len(m.shift)):
        m.shift[k] = m.offset[k] * o.memory.slope[o.reading, k]
    for k in range(len(m.shift)):
        m.by_shift[k] = 2 * dot(m.shift, m.by_thetas[k])
    total.ofv += 0.5 * dot(m.shift, m.by_shift)
    for a in range(q):
        fill(m.by_factor[a], 0.0)
        for b in range(a + 1):
            if m.elements[a, b] >= 0:
                m.factor[a, b] = total.natural[m.elements[a, b]]
    for row in range(len(m.weights) if q else 0):
        if m.weights[row]:
            total.ofv += _add_row(m, o.reading * len(m.weights) + row, m.weights[row])
    for k in range(len(m.shift)):
        total.gradient[k] += m.by_shift[k] * o.memory.slope[o.reading, k]
    for a in range(q):
        for b in range(a + 1):
            if m.elements[a, b] >= 0:
                total.gradient[m.elements[a, b]] += m.by_factor[a, b] * total.slope[m.elements[a, b]]
    if task != COLD:
        _correct(m)
    if not abs(total.ofv + dot(total.gradient, total.gradient)) < math.inf:
        total.ofv = math.inf


@kernel
def _correct(m: LinearisedModel) -> None:
    """Put the true tangent in place of the model's own, and add the correction.

    That may take away only so much of the model's own bend, so the sum has a minimum however wrong it is.
    """
    total = m.objective.total
    bend, added = total.ofv - m.own_ofv - dot(m.offset, m.own_gradient), 0.0
    for k in range(len(m.offset)):
        added += 0.5 * m.offset[k] * dot(m.offset, m.correction[k])
    by_bend, by_added = 0.0, 1.0
    if added < 0 and not added >= -_FREE * bend:
        by_added = math.exp((_FREE + added / bend) / (_MOST - _FREE)) if bend > 0 else 0.0
        by_bend = by_added * (_MOST - _FREE - added / bend) - _MOST if bend > 0 else 0.0
    total.ofv = m.true_ofv + dot(m.offset, m.true_gradient) + (1 + by_bend) * bend + by_added * added
    for k in range(len(m.offset)):
        of_bend, of_added = total.gradient[k] - m.own_gradient[k], dot(m.offset, m.correction[k])
        total.gradient[k] = m.true_gradient[k] + (1 + by_bend) * of_bend + by_added * of_added


@kernel
def _weigh_rows(m: LinearisedModel) -> None:
    """Weigh the rows of the slot that the objective reads."""
    o, q = m.objective, len(m.u)
    first, part = o.reading * len(m.weights), o.memory.part
    for k in range(len(m.shift)):
        fill(m.by_thetas[k], 0.0)
    for row in range(len(m.weights)):
        subject, odds = row // o.subpopulations, 0.0
        for other in range(subject * o.subpopulations, (subject + 1) * o.subpopulations):
            odds += math.exp(0.5 * (part[first + row] - part[first + other]))
        m.weights[row] = o.weights[subject] / odds if o.weights[subject] else 0.0
        for k in range(len(m.shift) if m.weights[row] else 0):
            for j in range(len(m.shift)):
                m.by_thetas[k, j] += m.weights[row] * o.memory.information[first + row, q + k, q + j]


@inlined
def _add_row(m: LinearisedModel, row: int, weight: float) -> float:
    """Add to the gradients, and give the weighted part."""
    information, q = m.objective.memory.information[row], len(m.u)
    for a in range(q):
        m.pull[a] = m.objective.memory.pull[row, a]
        for k in range(len(m.shift) if information[a, a] else 0):
            m.pull[a] += information[a, q + k] * m.shift[k]
    if not _factorise_row(m, information):
        return math.inf
    solve(m.cholesky, m.u)
    determinant = 1.0
    for a in range(q):
        m.eta[a], determinant = dot(m.u, m.factor[a]), determinant * m.cholesky[a, a]
    for a in range(q):
        if information[a, a]:
            for k in range(len(m.shift)):
                m.by_shift[k] += 2 * weight * m.eta[a] * information[a, q + k]
            slope = m.pull[a] + dot(m.eta, information[a])
            solve(m.cholesky, m.product[a])
            for b in range(a + 1):
                m.by_factor[a, b] += 2 * weight * (slope * m.u[b] + m.product[a, b])
    return weight * (dot(m.eta, m.pull) - 2 * math.log(determinant))


@inlined
def _factorise_row(m: LinearisedModel, information: Floats2) -> bool:
    """Set M L, the factor of H, and -L' r in `u`. Most of L is zero."""
    q = len(m.u)
    for a in range(q):
        fill(m.product[a], 0.0)
        fill(m.cholesky[a], 0.0)
        m.cholesky[a, a], m.u[a] = 1.0, 0.0
    for a in range(q):
        for b in range(a + 1 if information[a, a] else 0):
            if m.factor[a, b]:
                m.u[b] -= m.factor[a, b] * m.pull[a]
                for c in range(q):
                    m.product[c, b] += information[a, c] * m.factor[a, b]
    for a in range(q):
        for b in range(a + 1 if information[a, a] else 0):
            for c in range(b + 1 if m.factor[a, b] else 0):
                m.cholesky[b, c] += m.factor[a, b] * m.product[a, c]
    return factorise(m.cholesky, m.cholesky, 0.0)
