"""What a control stream asks for, where that needs a word."""

WORDS = {
    "its": "The stream asks for ITS, which only approximates the optimum of {laplace:if Laplace's method|FOCE-I}. That "
    "is used instead.",
    "sampling": "The stream asks for {algorithm}, which maximises the marginal likelihood by random sampling. Method "
    "imp is the same estimator by another route, with fixed points, so it agrees to within NONMEM's own noise.",
    "last_fit": "The method and the objective are those of $ESTIMATION record {record}, the last that fits. The later "
    "ones only evaluate its estimates.",
    "loose_tolerance": "The stream asks for TOL={digits}, at which the error of NONMEM's solver can move its objective "
    "and its estimates. The equations are solved more finely here. To compare the two, run NONMEM with TOL=9.",
    "empty_cells": "{column} is empty in {rows:count row}, which NONMEM reads as {null}.",
    "borrowed": "WARNING: {variable} ({place}) is used at {row}, before that subject has given it a value. It is 0 "
    "here, but NONMEM keeps what its last call left, even from another subject, so its results can differ. Assign "
    "{variable} where NEWIND.NE.2.",
    "late_dose": "WARNING: F{compartment}, R{compartment} or D{compartment} reads {columns:list}. As in NONMEM, a "
    "lagged or additional dose, such as that of {row}, takes it from the next record, where it is not the dose's. Keep "
    "it in a variable, as in IF (AMT.GT.0) DOSE = AMT.",
}
