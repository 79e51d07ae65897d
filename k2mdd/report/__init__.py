"""Results as one HTML page that needs no server."""

from k2mdd.report.page import write_report

__all__ = ["write_report"]
