"""The figure of a comparison: how far each model lies above the best."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from bootwise.resampling.figures import Figure, Layer, Panel

_CLOSE = 2


def criteria_figure(models: Sequence[Mapping[str, Any]]) -> Figure:
    """`models` are the entries of the JSON."""
    panels, rows = [], np.arange(len(models))[::-1]
    for key in ("aic", "bic"):
        gaps = np.array([model[key] for model in models]) - min(model[key] for model in models)
        layers = [
            Layer("zone", [0, _CLOSE], role="reference", label=f"Within {_CLOSE} of the lowest"),
            Layer("ranges", [0 * gaps, gaps], rows, "faint"),
            Layer("estimates", gaps, rows, "fit"),
        ]
        names, notes = [model["run"] for model in models], [f"{gap:+.2f}" for gap in gaps]
        panels.append(
            Panel(f"{key.upper()}, above the lowest", "", layers, row_labels=names[::-1], row_notes=notes[::-1])
        )
    caption = (
        f"Lower is better, and a gap of under {_CLOSE} is too small to choose by. BIC charges more for each parameter."
    )
    return Figure("criteria", "The models by AIC and BIC", caption, panels)
