"""Styled lines, and what produces them: the tensor formatter, tables and plots."""
