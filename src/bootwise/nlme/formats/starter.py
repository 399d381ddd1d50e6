"""A commented model file to begin from."""


def starter_model(title: str, compartments: int, oral: bool, saturable: bool) -> str:
    """`title` is a quoted TOML string."""
    volume = "v" if compartments == 1 else "v1"
    varying = {"ka": (1, "1/h")} if oral else {}
    varying |= {"vmax": (50, "mg/h")} if saturable else {"cl": (5, "L/h")}
    varying |= {volume: (30, "L")}
    typical: dict[str, tuple[float, str]] = {"km": (5, "mg/L")} if saturable else {}
    tissues = range(2, compartments + 1)
    for i in tissues:
        typical |= {f"q{i}": (round(30 / 3 ** (i - 1), 1), "L/h"), f"v{i}": (20 * i, "L")}
    inflow = "ka * depot - " if oral else "-"
    elimination = "vmax * conc / (km + conc)" if saturable else "cl * conc"
    equations = [
        "# Individual parameters. Any column of the data can appear, as in tvcl * (WT / 70)^0.75 * exp(eta_cl).",
        *(f"{name} = tv{name} * exp(eta_{name})" for name in varying),
        *(f"{name} = tv{name}" for name in typical),
        "",
        "# Amounts. Doses go to the first compartment, unless a CMT column says otherwise.",
        f"conc = central / {volume}",
        *(f"to{i} = q{i} * (conc - tissue{i} / v{i})" for i in tissues),
        *(["d/dt(depot) = -ka * depot"] if oral else []),
        f"d/dt(central) = {inflow}{elimination}" + "".join(f" - to{i}" for i in tissues),
        *(f"d/dt(tissue{i}) = to{i}" for i in tissues),
        "",
        "# Residual error, additive and proportional.",
        "DV ~ normal(conc, sqrt(add_sd^2 + (prop_sd * conc)^2))",
    ]
    starts = {f"tv{name}": given for name, given in (varying | typical).items()} | {"add_sd": (0.1, "mg/L")}
    lines = [
        f"title = {title}",
        'data = "data.csv"  # relative to this file, with the columns ID, TIME, AMT and DV',
        'method = "focei"   # or fo, foce, laplace',
        f'# correlated = [["eta_{list(varying)[-2]}", "eta_{volume}"]]',
        "",
        'model = """',
        *equations,
        '"""',
        "",
        "[parameters]  # Change the starts and units to suit your drug. Also: upper, and fixed = true.",
        *(f'{name} = {{ start = {start}, lower = 0, unit = "{unit}" }}' for name, (start, unit) in starts.items()),
        "prop_sd = { start = 0.2, lower = 0 }",
        "",
        "[random]  # Starting variances between subjects. 0.1 is a CV of about 30%.",
        *(f"eta_{name} = 0.1" for name in varying),
        "",
        "[units]  # Of columns and variables, for the axes of figures.",
        'TIME = "h"',
        'DV = "mg/L"',
    ]
    return "\n".join(lines) + "\n"
