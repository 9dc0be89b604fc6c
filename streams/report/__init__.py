"""Messages as people read them: a line each, a report for the terminal, and patches to apply."""

from streams.report.lines import line, withdrawal_line
from streams.report.summary import show

__all__ = ["line", "show", "withdrawal_line"]
