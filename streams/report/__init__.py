"""Messages as people read them in a terminal."""

from streams.report.lines import line
from streams.report.summary import show

__all__ = ["line", "show"]
