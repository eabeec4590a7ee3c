"""The results of `cataractai doctor`. The field names are keys of its JSON output."""

from dataclasses import dataclass, field
from typing import Literal

type CheckStatus = Literal["ok", "warning", "failed"]


@dataclass(frozen=True)
class CheckResult:
    """The result of one check."""

    status: CheckStatus
    subject: str
    detail: str


@dataclass
class DoctorReport:
    """The results of all checks. A rig is ready if none failed; warnings do not prevent a trial."""

    ready: bool = field(init=False)
    findings: list[CheckResult]

    def __post_init__(self) -> None:
        self.ready = all(result.status != "failed" for result in self.findings)
