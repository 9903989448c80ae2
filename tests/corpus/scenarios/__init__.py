"""Failures that users meet, each with the answer that `why` and `check` owe.

A case `why_NAME` holds one dump for each way of recording it: eager_health, eager_values,
function_health, function_values and, unless it needs Keras, v1. Its expected.json has:

    verdict                      "healthy" or "fault"
    causes, warnings, harmless   findings, as `registry.Finding` describes them
    variants                     for each dump: its mode, and what each step returned
"""

from . import faults, harmless, suspicious
from .registry import SCENARIOS

__all__ = ["SCENARIOS", "faults", "harmless", "suspicious"]
