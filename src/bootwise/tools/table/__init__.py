"""`table`: a run's results as a table."""

from dataclasses import dataclass
from typing import Annotated, Any

from bootwise.core.options import Option, Place
from bootwise.tools.options import RuleOptions
from bootwise.tools.tool import PAPER, Tool


@dataclass(eq=False, repr=False)
class ResultsTable(RuleOptions, Tool[Any]):
    """The table for a manuscript, with footnotes that give the method.

    In Python, with no format and no file, it is a pandas table of each result's estimate, standard error, bias and
    interval. With a format it is text or bytes, and with a file it is that file's path.

    Example:
        print(bw.load("pheno").table(level=0.9))
        bw.load("pheno").table(to="table-2.docx")
    """

    format: Annotated[
        str | None, Option("F", "csv, markdown, latex, docx or xlsx. By default, as --to ends, or markdown.")
    ] = None
    to: Annotated[Place | None, Option("FILE", "A new file to write. The command keeps a copy with the run.")] = None

    name, question, example = "table", PAPER, "pheno --to table-2.docx"
    summary = "Write the table for a manuscript."
    title, omitted = "Table for a manuscript", "No table for a manuscript was saved (bootwise table)."
    needs_estimate, saves_json = False, False
