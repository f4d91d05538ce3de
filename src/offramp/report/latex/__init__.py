"""Tables as LaTeX."""

from offramp.report.latex.tabular import as_latex

__all__ = ["as_latex"]
