"""$ESTIMATION: which objective is meant, and whether it is minimised."""

import re
from dataclasses import dataclass, replace

from bootwise.core.notes import Note
from bootwise.nlme.formats.nonmem.stream import RecordOption, Stream, abbreviated
from bootwise.nlme.model.methods import Method

_SETTINGS = ("METHOD", "MAXEVALS", "INTERACTION", "LAPLACIAN", "LAPLACE", "LIKELIHOOD", "PREDICTION", "FILE", "EONLY")
_LONGER_SETTINGS = ("NOINTERACTION", "NOLAPLACIAN", "NOLAPLACE", "-2LL", "-2LOGLIKELIHOOD", "-2LLIKELIHOOD", "ETADER")
"""These take four letters to name."""
_CLASSICAL = ("0", "ZERO", "1", "CONDITIONAL")
_EXPECTATION = ("ITS", "IMP", "IMPMAP", "SAEM")
_SEARCH = """ABORT NOABORT NOHABORT ATOL CTYPE DERCONT FAST SLOW NOSLOW MCETA NUMDER NUMERICAL NONUMERICAL OPTMAP REPEAT
REPEAT1 REPEAT2 NOREPEAT NOREPEAT1 NOREPEAT2 SADDLE_HESS SADDLE_RESET SIGDIGITS NSIGDIGITS SIGL SIGLO SORT NOSORT
THETABOUNDTEST OMEGABOUNDTEST SIGMABOUNDTEST NOTHETABOUNDTEST NOOMEGABOUNDTEST NOSIGMABOUNDTEST TBT OBT SBT NOTBT NOOBT
NOSBT KNUTHSUMOFF NONINFETA NOCENTERING NOFO PARAFILE PARAFPRINT FPARAFILE"""
_OUTPUT = """PRINT MSFO POSTHOC NOPOSTHOC FORMAT DELIM ORDER NOLABEL NOTITLE NOSUB NOCOV PHITYPE ETASTYPE ETABARCHECK
NOETABARCHECK FNLETA TBLN"""
_SAMPLING = """AUTO BAYES_PHI_STORE BIONLY CALPHA CINTERVAL CITER CNSAMP CLOCKSEED CONSTRAIN DF DFS ETASAMPLES GRD GRDQ
IACCEPT IACCEPTL IKAPPA ISAMPEND ISAMPLE ISAMPLE_M1 ISAMPLE_M1A ISAMPLE_M1B ISAMPLE_M2 ISAMPLE_M3 ISCALE_MAX ISCALE_MIN
KAPPA MADAPT MAPCOV MAPINTER MAPITER MAPITERS MASSRESET MUM NBURN NITER NSAMPLE OACCEPT OSAMPLE_M1 OSAMPLE_M2 PACCEPT
PSAMPLE_M1 PSAMPLE_M2 PSAMPLE_M3 PSCALE_MAX PSCALE_MIN RANMETHOD SEED SELECT STDOBJ THIN"""
_HARMLESS = f"{_SEARCH} {_OUTPUT} {_SAMPLING}".split()
"""The options that only tune NONMEM's search, its output or its sampling."""
_FORMAT = re.compile(r"(?i)\b(FORM\w*|DELIM)\s*=\s*\S+")
"""A format can begin with a comma, which elsewhere parts two options."""
_OFF_AT_ZERO = ("OLKJDF", "SLKJDF", "OVARF", "SVARF", "TTDF", "TPU", "BOOTDATA", "LEVWT", "LEVCENTER")


@dataclass
class Estimation:
    """Options carry over from one $ESTIMATION to the next. The last one that fits gives the result."""

    conditional: bool = False
    interaction: RecordOption | None = None
    laplace: bool = False
    curvature: bool = False
    """ETADER=3, which makes a conditional method Laplace's."""
    likelihood: int = 0
    """What Y is, coded as F_FLAG codes it."""
    no_prior: bool = False
    no_evaluations: bool = False
    expectation_only: bool = False
    algorithm: str | None = None
    """The METHOD, if it is one of NONMEM's expectation-maximisation algorithms."""
    foreign: RecordOption | None = None
    """The METHOD, if it is one that we do not have."""
    output: str | None = None
    steps: int | None = None
    """This record's number, if later ones only evaluate its fit."""

    @classmethod
    def read(cls, stream: Stream) -> "Estimation":
        steps = [cls()]
        for record in stream.all("ESTIMATION"):
            steps.append(replace(steps[-1]))
            options = list(record.rewritten(lambda code: _FORMAT.sub("", code)).options())
            for at, option in enumerate(options):
                following = options[at + 1].key if at + 1 < len(options) else ""
                steps[-1]._take(option, (option.value or following).upper(), options[at - 1] if at else None)
        fitting = [at for at, step in enumerate(steps) if at and not step.evaluates]
        if fitting and steps[-1].method is Method.IMP:
            return replace(steps[-1], expectation_only=False, no_prior=steps[fitting[-1]].no_prior)
        if not fitting or fitting[-1] == len(steps) - 1:
            drawn = [step.foreign for step in steps if step.chains and step.foreign]
            drawn += [RecordOption(record.place, "CHAIN", None) for record in stream.all("CHAIN")]
            if drawn and steps[-1].evaluates:
                raise drawn[0].refuse("ESTIMATION", "Give the values to evaluate in $THETA, $OMEGA and $SIGMA.")
            return steps[-1]
        return replace(steps[fitting[-1]], steps=fitting[-1])

    @property
    def method(self) -> Method:
        if self.algorithm == "ITS":
            return Method.LAPLACE if self.laplace else Method.FOCEI
        if self.algorithm:
            return Method.IMP
        if self.laplace or self.conditional and self.curvature:
            return Method.LAPLACE if self.interaction else Method.LAPLACE_WITHOUT_INTERACTION
        if not self.conditional:
            return Method.FO
        return Method.FOCEI if self.interaction else Method.FOCE

    @property
    def chains(self) -> bool:
        return self.foreign is not None and self.foreign.key == "METHOD=CHAIN"

    @property
    def evaluates(self) -> bool:
        return self.expectation_only or self.chains if self.foreign or self.algorithm else self.no_evaluations

    @property
    def notes(self) -> list[Note]:
        """Say how the stream's own algorithm is answered."""
        if self.algorithm == "ITS":
            return [Note("formats.its", laplace=self.laplace)]
        return [Note("formats.sampling", algorithm=self.algorithm)] if self.algorithm else []

    def record(self, method: Method) -> str:
        """A record that fits the same likelihood by this method."""
        options = ["METHOD=IMP" if method.sampled else f"METHOD={int(method.conditional)}"]
        wanted = {
            "INTERACTION": method.interaction,
            "LAPLACIAN": method.laplacian or method.sampled and self.laplace,
            "LIKELIHOOD": self.likelihood == 1,
            "-2LL": self.likelihood == 2,
            "NOPRIOR=1": self.no_prior,
            "MAXEVAL=9999": not method.sampled,
        }
        return " ".join(["$ESTIMATION", *options, *filter(wanted.get, wanted)])

    def _take(self, option: RecordOption, value: str, before: RecordOption | None) -> None:
        word = option.means(*_SETTINGS) or option.means(*_LONGER_SETTINGS, "NOPRIOR", least=4)
        is_value = before is not None and before.value is None and before.means("METHOD", "FILE", "MSFO")
        if is_value or re.fullmatch(r"[-+0-9.ED]+", option.key) and not word:
            return
        if word == "METHOD" or option.value is None and option.means("CONDITIONAL", "ZERO", least=4):
            known = abbreviated(value if word else option.key, _CLASSICAL)
            self.algorithm = value if value in _EXPECTATION else None
            self.conditional = known in ("1", "CONDITIONAL") or self.algorithm is not None
            self.foreign = None if known or self.algorithm else replace(option, key=f"METHOD={value}")
            self.laplace &= self.conditional
        elif word == "MAXEVALS":
            self.no_evaluations = value == "0"
        elif word == "EONLY":
            self.expectation_only = value != "0"
        elif word == "NOPRIOR":
            self.no_prior = value != "0"
        elif word == "ETADER":
            self.curvature = value == "3"
        elif word == "FILE":
            self.output = option.value
        elif word and "INTER" in word:
            self.interaction = option if word == "INTERACTION" else None
        elif word and "LAPLAC" in word:
            self.laplace = not word.startswith("NO")
        elif word:
            self.likelihood = {"L": 1, "-": 2, "P": 0}[word[0]]
        elif not _harmless(option, value):
            raise option.refuse("ESTIMATION", "It could change the objective. Remove it.")


def _harmless(option: RecordOption, value: str) -> bool:
    if option.means("FNLETA"):
        return value in ("0", "1")  # The others take the η as given.
    return bool(
        option.means(*_HARMLESS) or option.key.startswith("NUTS_") or option.key in _OFF_AT_ZERO and value == "0"
    )
