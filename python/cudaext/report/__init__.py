"""The report: what a program's GPU and host threads were doing. See docs/report-schema.md."""

from cudaext.report.file import load, save
from cudaext.report.schema import (
    RANK_VARIABLES,
    SCHEMA,
    VERSION,
    Barrier,
    Certainty,
    Dim3,
    Fault,
    Frame,
    Group,
    HostGroup,
    Kernel,
    Outcome,
    Range,
    Report,
    ReportError,
    Source,
    State,
    failed_report,
    new_report,
    rank_in,
)  # fmt: skip

__all__ = [
    "RANK_VARIABLES", "SCHEMA", "VERSION", "Barrier", "Certainty", "Dim3", "Fault", "Frame",
    "Group", "HostGroup", "Kernel", "Outcome", "Range", "Report", "ReportError", "Source", "State",
    "failed_report", "load", "new_report", "rank_in", "save",
]  # fmt: skip
