"""The time and memory of a whole `bootwise power` command, on the warfarin design of Nyberg et al. (2015).

python benchmarks/power.py
"""

import tempfile
from pathlib import Path

from measuring import bootwise, markdown

MODEL = '''model = """
ka = tvka * exp(eta_ka)
v = tvv * exp(eta_v)
d/dt(depot) = -ka * depot
d/dt(central) = ka * depot - tvcl * exp(eta_cl) / v * central
DV ~ normal(central / v, sd * central / v)
"""
[parameters]
tvcl = { start = 0.15, lower = 0 }
tvv = { start = 8, lower = 0 }
tvka = { start = 1, lower = 0 }
sd = { start = 0.1, lower = 0 }
[random]
eta_cl = 0.07
eta_v = 0.02
eta_ka = 0.6
'''
DESIGN = "TIME,AMT\n0,70\n" + "".join(f"{time},0\n" for time in (0.5, 1, 2, 6, 24, 36, 72, 120))


def main() -> None:
    rows = []
    with tempfile.TemporaryDirectory() as home:
        Path(home, "warfarin.toml").write_text(MODEL, encoding="utf-8")
        Path(home, "design.csv").write_text(DESIGN, encoding="utf-8")
        for subjects in (32, 320):
            words = ("--design", "design.csv", "--subjects", subjects, "--studies", 500, "--seed", 1)
            cpu, wall, memory = bootwise("power", "warfarin.toml", *words, cwd=home)
            rows.append([str(subjects), f"{wall:.1f}", f"{cpu:.1f}", f"{memory:.0f}"])
    print(markdown(["Subjects", "Seconds", "CPU seconds", "Peak MB"], rows))


if __name__ == "__main__":
    main()
