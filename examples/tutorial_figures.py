"""Draw the picture of docs/tutorial.md, from the run that it makes.

python examples/tutorial_figures.py study/model docs
"""

import io
import sys
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from PIL import Image

import bootwise as bw

EXAMPLES = Path(__file__).parent
REGIMENS = ["same: 3.5 every 12 x 10", "best: ? every 12 x 10"]
TARGET = "in_range = trough(conc, 108, 120) > 20 and peak(conc, 108, 120) < 30"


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
    forecast = run.forecast(EXAMPLES / "infant.csv", REGIMENS, start=120.5, target=TARGET, seed=1)
    power = run.power(EXAMPLES / "four_samples.csv", test="cl_wt=0.75", subjects=[20, 40, 60], studies=100, seed=1)
    right = [
        asking("Which dose keeps this infant between 20 and 30 mg/L?", forecast.plot("curve-1-1")),
        asking("How many infants should the next study have?", power.plot("power")),
    ]
    vpc = run.check(seeds=0, seed=1).plot("vpc")
    vpc.set_figheight(sum(map(len, right)) / 120 - 0.45)
    left = asking("Does the model describe the data?", vpc)
    image = Image.fromarray(np.hstack([left, np.vstack(right)[: len(left)]]))
    image.quantize(128, Image.Quantize.MAXCOVERAGE).save(Path(out, "answers.png"), optimize=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
