"""Why a run went non-finite, and whether it did.

For each bad row, `feeds` finds the bad rows that reach its op, `lineage` decides which of its
NaN and Inf were inherited and which born there, and `fates` follows them on. `investigation` does
that step by step. `blame` picks the origins behind each piece of damage, `verdicts` sorts all
origins into causes, warnings and harmless values, and `write_up` puts them into words, with
`reasons` and `sequels`. If there is no cause, `coverage` decides whether that means anything.
"""

from tfdbg_cli.analysis.cause.diagnosis import diagnose, diagnose_row
from tfdbg_cli.analysis.cause.findings import Diagnosis, Finding

__all__ = ["Diagnosis", "Finding", "diagnose", "diagnose_row"]
