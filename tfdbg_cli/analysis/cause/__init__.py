"""Why a run went non-finite, and whether it did.

`lineage` traces every NaN and Inf back to where it was born, and `fates` follows it on to where
it ended. `investigation` runs both over the steps of a part, and `verdicts` sorts what was born
into causes, warnings and harmless values. `coverage` decides whether finding nothing means
anything.
"""

from tfdbg_cli.analysis.cause.diagnosis import diagnose, diagnose_row
from tfdbg_cli.analysis.cause.findings import Diagnosis, Finding

__all__ = ["Diagnosis", "Finding", "diagnose", "diagnose_row"]
