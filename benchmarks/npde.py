"""How often the NPDE check reports a misfit for studies that were simulated from the model itself.

python benchmarks/npde.py examples/theophylline.toml --studies 400
"""

import argparse

import numpy as np

import bootwise as bw
from bootwise.nlme.engine.workspace import Workspace
from bootwise.nlme.simulation.npde import discrepancies, simulate_uncensored
from bootwise.pk.checks.npde import judged
from bootwise.pk.plots.sheet import Sheet


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="+", help="model files whose data have no censoring")
    parser.add_argument("--studies", type=int, default=200)
    parser.add_argument("--simulations", type=int, default=250)
    options = parser.parse_args()
    for path in options.models:
        fit = bw.bootstrap(None, bw.PKModel.read(path), replicates=0, workers=1).analysis.fitted
        problem, point, sheet = fit.problem, fit.optimum.point, Sheet(fit.diagnostics, fit.design, {})
        space, alarms, squares = Workspace(problem, point.coordinates), 0, []
        for seed in range(options.studies):
            values = simulate_uncensored(space, point.natural, seed, options.simulations + 1)
            npde = discrepancies(problem.with_observations(np.array([values[0], 0 * values[0]])), values[1:], seed).npde
            alarms += any(endpoint["departures"] for endpoint in judged(sheet, npde)[1])
            squares.append(np.mean(npde**2))
        print(f"{path}: {alarms} of {options.studies} misfits, mean square {np.mean(squares):.3f}", flush=True)


if __name__ == "__main__":
    main()
