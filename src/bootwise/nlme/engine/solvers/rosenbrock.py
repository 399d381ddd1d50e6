"""One step for a stiff system, by the Rosenbrock method Rodas5P (Steinebach 2023).

With W = I / (h γ) - ∂f/∂x, each stage solves W k = f(t + node h, x + Σ a k) + Σ c k / h + d h ∂f/∂t, where the sums are
over the stages before it. W is held in jets too, so that the derivatives have the same order as the amounts.
"""

from bootwise.compiled.jets import Jet, constant, is_zero, largest, value
from bootwise.compiled.kernels import call, inlined, kernel
from bootwise.compiled.matrices import copy
from bootwise.compiled.structs import Jets
from bootwise.nlme.engine.solvers.stepping import STAGES, Stepper, set_clock, take_slopes

NODES = (0.0, 0.6358126895828704, 0.4095798393397535, 0.9769306725060716, 0.4288403609558664)
"""The last three stages are at the step's end."""
_GAMMA = 0.21193756319429014
_USUAL_SHARE = 0.1
"""The weight of the usual estimate of error. In full, it makes stiff steps far more exact than explicit ones."""


@kernel
def take_jacobian(s: Stepper, time: Jet) -> None:
    """Take ∂f/∂x and ∂f/∂t where the step begins. One that is not finite, as for the root of nothing, is left out."""
    system = s.system
    copy(s.x, system.amounts)
    set_clock(s, time)
    call(system.linearise, system.slots, system.columns[system.record])
    for k in range(len(system.jacobian)):
        if not is_zero(system.jacobian[k] * 0.0):
            system.jacobian[k] = constant(0.0)


@kernel
def fastest_rate(s: Stepper) -> float:
    fastest, size = 0.0, len(s.x)
    for i in range(size):
        fastest = max(fastest, abs(value(s.system.jacobian[i * (size + 1) + i])))
    return fastest


@kernel
def stiff_step(s: Stepper, time: Jet, h: Jet) -> None:
    """Take a step, after `take_jacobian`. It leaves f where the step ends as the last of the slopes."""
    x, k, y, rest, size, per_h = s.x, s.changes, s.system.amounts, s.increment, len(s.x), 1.0 / h
    _decompose(s, per_h * (1 / _GAMMA))
    for i in range(size):
        s.drift[i] = h * s.system.jacobian[i * (size + 1) + size]
        rest[i] = s.slopes[0, i] + _GAMMA * s.drift[i]
    _solve(s, k[0])
    for i in range(size):
        y[i] = x[i] + 3.0 * k[0, i]
        rest[i] = -14.155112264123755 * k[0, i]
    _stage(s, 1, time + NODES[1] * h, per_h, -0.42387512638858027)
    for i in range(size):
        y[i] = x[i] + (2.849394379747939 * k[0, i] + 0.45842242204463923 * k[1, i])
        rest[i] = -17.97296035885952 * k[0, i] - 2.859693295451294 * k[1, i]
    _stage(s, 2, time + NODES[2] * h, per_h, -0.3384627126235924)
    for i in range(size):
        y[i] = x[i] + (-6.954028509809101 * k[0, i] + 2.489845061869568 * k[1, i] - 10.358996098473584 * k[2, i])
        rest[i] = 147.12150275711716 * k[0, i] - 1.41221402718213 * k[1, i] + 71.68940251302358 * k[2, i]
    _stage(s, 3, time + NODES[3] * h, per_h, 1.8046452872882734)
    for i in range(size):
        early = 2.8029986275628964 * k[0, i] + 0.5072464736228206 * k[1, i] - 0.3988312541770524 * k[2, i]
        y[i] = x[i] + (early - 0.04721187230404641 * k[3, i])
        early = 165.43517024871676 * k[0, i] - 0.4592823456491126 * k[1, i] + 42.90938336958603 * k[2, i]
        rest[i] = early - 5.961986721573306 * k[3, i]
    _stage(s, 4, time + NODES[4] * h, per_h, 2.325825639765069)
    for i in range(size):
        early = -7.502846399306121 * k[0, i] + 2.561846144803919 * k[1, i] - 11.627539656261098 * k[2, i]
        y[i] = x[i] + (early - 0.18268767659942256 * k[3, i] + 0.030198172008377946 * k[4, i])
        early = 24.854864614690072 * k[0, i] - 3.0009227002832186 * k[1, i] + 47.4931110020768 * k[2, i]
        rest[i] = early + 5.5814197821558125 * k[3, i] - 0.6610691825249471 * k[4, i]
    _stage(s, 5, time + h, per_h, 0.0)
    for i in range(size):
        y[i] += k[5, i]
        early = 30.91273214028599 * k[0, i] - 3.1208243349937974 * k[1, i] + 77.79954646070892 * k[2, i]
        rest[i] = early + 34.28646028294783 * k[3, i] - 19.097331116725623 * k[4, i] - 28.087943162872662 * k[5, i]
    _stage(s, 6, time + h, per_h, 0.0)
    for i in range(size):
        y[i] += k[6, i]
        early = 37.80277123390563 * k[0, i] - 3.2571969029072276 * k[1, i] + 112.26918849496327 * k[2, i]
        early += 66.9347231244047 * k[3, i] - 40.06618937091002 * k[4, i] - 54.66780262877968 * k[5, i]
        rest[i] = early - 9.48861652309627 * k[6, i]
    _stage(s, 7, time + h, per_h, 0.0)
    for i in range(size):
        y[i] += k[7, i]
    take_slopes(s, time + h, STAGES - 1)


@kernel
def stiff_error(s: Stepper, h: Jet) -> None:
    """The greater of two estimates.

    The usual one is the last stage, which is blind to what an input does to a slow amount within the step. That of
    Rodas5Pe is not. It overstates the error of a fast amount, so it is damped as the step damps such an error.
    """
    k, scales, damping = s.changes, s.system.scales[0], 1 / (value(h) * _GAMMA)
    for i in range(len(s.x)):
        early = 0.2606326497975715 * k[0, i] - 0.005158627295444251 * k[1, i] + 1.3038988631109731 * k[2, i]
        early += 1.235000722062074 * k[3, i] - 0.7931985603795049 * k[4, i] - 1.005448461135913 * k[5, i]
        s.increment[i] = damping * (early - 0.18044626132120234 * k[6, i] + 0.17051519239113755 * k[7, i])
    _solve(s, s.error)
    for i in range(len(s.x)):
        if _USUAL_SHARE * largest(k[7, i], scales) > largest(s.error[i], scales):
            s.error[i] = _USUAL_SHARE * k[7, i]


@inlined
def _decompose(s: Stepper, diagonal: Jet) -> None:
    """Decompose W into L U, with reciprocals on the diagonal, and list the other entries that are not zero.

    No rows are exchanged, so units do not matter and an empty compartment stays exactly empty. A pivot can vanish only
    in a step that is too long for something that grows, and that step fails its test of error.
    """
    w, size = s.factors, len(s.x)
    for i in range(size):
        for j in range(size):
            w[i, j] = s.system.jacobian[i * (size + 1) + j] * -1.0
        w[i, i] += diagonal
        count = 0
        for j in range(size):
            if j == i:
                w[i, i], s.before[i] = 1.0 / w[i, i], count
            elif not is_zero(w[i, j]):
                s.filled[i, count], count = j, count + 1
                if j < i:
                    w[i, j] *= w[j, j]
                    for place in range(s.before[j], s.counts[j]):
                        w[i, s.filled[j, place]] -= w[i, j] * w[j, s.filled[j, place]]
        s.counts[i] = count


@inlined
def _stage(s: Stepper, stage: int, time: Jet, per_h: Jet, d: float) -> None:
    """Find a stage's k, when `system.amounts` holds x + Σ a k, and `increment` holds Σ c k."""
    system = s.system
    set_clock(s, time)
    call(system.derive, system.slots, system.columns[system.record])
    for i in range(len(s.x)):
        rest = system.infusion[i] + per_h * s.increment[i]
        s.increment[i] = system.slopes[i] + (rest + d * s.drift[i] if d else rest)
    _solve(s, s.changes[stage])


@inlined
def _solve(s: Stepper, result: Jets) -> None:
    """Multiply `increment` by W⁻¹."""
    for i in range(len(s.x)):
        rest = s.increment[i]
        for place in range(s.before[i]):
            rest -= s.factors[i, s.filled[i, place]] * result[s.filled[i, place]]
        result[i] = rest
    for i in range(len(s.x) - 1, -1, -1):
        rest = result[i]
        for place in range(s.before[i], s.counts[i]):
            rest -= s.factors[i, s.filled[i, place]] * result[s.filled[i, place]]
        result[i] = rest * s.factors[i, i]
