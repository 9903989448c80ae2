"""The failures that we expect. Front ends show their message as one line, with no traceback."""

import sys


class UserError(Exception):
    """Wrong usage or unreadable input. The message names the cause."""


class DamageError(UserError):
    """Bytes that do not follow their format."""


def missing_extra(feature: str, extra: str) -> str:
    """The command names our own interpreter, since under pipx the user's `pip` is another's."""
    import shlex

    command = shlex.join([sys.executable, "-m", "pip", "install", f"tfdbg-cli[{extra}]"])
    return f"{feature} needs an extra: {command}"
