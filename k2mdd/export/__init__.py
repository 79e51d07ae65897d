"""Results in the formats of other tools. docs/outputs.md describes each."""

from k2mdd.export.ctm import write_ctm
from k2mdd.export.cuts import write_cuts
from k2mdd.export.spreadsheet import write_csv
from k2mdd.export.textgrid import write_textgrids

__all__ = ["write_csv", "write_ctm", "write_cuts", "write_textgrids"]
