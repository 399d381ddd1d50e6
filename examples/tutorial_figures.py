"""Draw the pictures of docs/tutorial.md, from the run that it makes.

python examples/tutorial_figures.py study/final docs
"""

import io
import sys
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from PIL import Image

import bootwise as bw

REGIMENS = [
    "15 then 1.5 mg/kg: 15*WT; 1.5*WT every 12 x 13 at 12",
    "20 then 2 mg/kg: 20*WT; 2*WT every 12 x 13 at 12",
    "25 then 2.5 mg/kg: 25*WT; 2.5*WT every 12 x 13 at 12",
]
EXPOSURES = ["lowest = trough(conc, 0, 168)", "highest = peak(conc, 0, 168)"]
TARGET = "in_range = lowest > 15 and highest < 40"


def pixels(figure: Figure) -> np.ndarray:
    figure.savefig(buffer := io.BytesIO(), dpi=120)
    return np.asarray(Image.open(buffer).convert("RGB"))


def asking(question: str, figure: Figure) -> np.ndarray:
    """Give a figure's pixels, beneath the question that it answers."""
    heading = Figure(figsize=(figure.get_figwidth(), 0.45))
    heading.text(0.5, 0.4, question, ha="center", va="center", size=14, weight="bold", color="#1f2933")
    return np.vstack([pixels(heading), pixels(figure)])


def main(folder: str, out: str) -> None:
    run = bw.load(folder)
    doses = run.simulate(REGIMENS, of=EXPOSURES, target=TARGET, subjects=500, seed=1)
    vpc, forest = run.vpc(simulations=1000, seed=1).plot(), run.forest("cl", vary={"WT": [0.8, 1, 2, 3]}).plot()
    right = [
        asking("How much does weight change clearance?", forest),
        asking("Which dose keeps infants between 15 and 40 mg/L?", doses.plot("attainment-3")),
    ]
    vpc.set_figheight(sum(map(len, right)) / 120 - 0.45)
    left = asking("Does the model describe the data?", vpc)
    answers = np.hstack([left, np.vstack(right)[: len(left)]])
    for name, image in {"answers": answers, "regimens": pixels(doses.plot())}.items():
        Image.fromarray(image).quantize(128, Image.Quantize.MAXCOVERAGE).save(Path(out, f"{name}.png"), optimize=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
