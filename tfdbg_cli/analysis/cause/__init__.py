"""Why a run went non-finite, and whether it did.

investigation  traces the bad rows step by step. For each, `feeds` finds the bad rows that reach its
               op, `lineage` which of its NaN and Inf were born there, and `fates` where they went
blame          picks the origins behind each piece of damage
court          sorts all origins into causes, warnings and harmless values
write_up       puts them into words, with `reasons` and `sequels`
coverage       decides whether finding no cause means anything
ranks          makes one diagnosis of the workers of a job
"""

from tfdbg_cli.analysis.cause.diagnosis import diagnose, diagnose_row
from tfdbg_cli.analysis.cause.findings import Diagnosis, Finding

__all__ = ["Diagnosis", "Finding", "diagnose", "diagnose_row"]
