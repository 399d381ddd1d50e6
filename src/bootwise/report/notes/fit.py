"""The words for how a mixed-effects fit was reached, and for what makes its objective uncertain."""

WORDS = {
    "flat_mode": "WARNING: the likelihood of ID {subjects:list} is flat at its individual estimates (its mode), where "
    "Laplace's approximation is poor and the objective would fall without limit. That fall is capped, and each such "
    "subject can lower the objective by about 3. Check the estimates with --method imp.",
    "one_response": "WARNING: every DV is {value:g}, so the data say little. Check the DV column and --where.",
    "one_subject": "One subject cannot show how subjects vary, so there is no asymptotic interval.",
    "unidentified": "WARNING: the model is not identified: other values of {names:list all} fit the data as well. Fix "
    "one of them, or simplify the model.",
    "left_laplace": "Laplace's method ended where a subject's likelihood is flat, and its approximation poor. So the "
    "fit went on by importance sampling (--method imp), which computes the marginal likelihood that Laplace's method "
    "approximates. Compare this objective only with others by imp.",
    "sampling_error": "WARNING: even with the most points, the objective has an error of about {error:.2g}. Do not "
    "rely on a difference in objectives that is not several times that.",
    "solver_unchecked": "WARNING: the equations could not be solved again more finely, so the solver's error is "
    "unchecked.",
    "solver_error": "WARNING: at a tolerance of {tolerance:g}, a finer solution of the equations still moves the "
    "objective by {difference:.3g}, so it is no more exact than that. Look for a jump at a test on an amount, or a "
    "residual error near zero.",
    "solver_tightened": "The solver's tolerance was tightened to {tolerance:g}, since a finer solution changed the "
    "objective.",
    "better_modes": "Each subject's individual estimates were sought from zero, as NONMEM seeks them. Some subjects "
    "have better ones, which a fit would use, and with those the objective is {fall:.3f} lower.",
    "out_of_time": "WARNING: the fit reached its time limit. The estimates are the best values so far, and not the "
    "optimum. Give them with --start to go on from there, or raise --time-limit.",
    "rescaled": "The starting values imply values or errors of another size than the data's, so they were rescaled. "
    "Check that AMT and DV are in the units that the parameters assume.",
    "other_starts": "This fit came from a search of other starts. The given starting values led to another minimum, "
    "whose objective differs by {gap:+.2f}.",
    "starts_failed": "The starting values led to no convergence. This fit came from a search of other starts.",
    "flip_flop": "WARNING: a solution in which absorption and elimination change places (flip-flop) has an objective "
    "{lead:.1f} lower. Oral data alone cannot settle which is right. To use it, start close to it.",
    "corner": "The individual estimates of ID {subjects:list} lie on a corner of the likelihood, as when a subject's "
    "lag equals a sampling time. The objective jumps there, so it is uncertain by a few units. A lag with no random "
    "effect, transit compartments or --method imp avoids this.",
    "stalled": "The fit stalled: a fall in the objective is still predicted, but no step finds one, as at a corner "
    "that a lag makes. The asymptotic intervals assume a smooth minimum, so prefer the bootstrap's.",
    "zero_spread": "The fit puts {names:list} at zero, or next to it: the data cannot tell that variation from the "
    "rest. That does not show that there is none. With replicates, the default interval says how large it could be.",
    "boundary": "The fit lies on a boundary in {names:list}: a bound, a variance of zero, or a correlation of 1 or -1. "
    "An interval for a value on a boundary may not have its stated coverage.",
}
