from unit.report.conftest import report

__all__ = ["report"]
