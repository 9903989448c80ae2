"""The failures that we expect. Front ends show their message as one line, with no traceback."""


class UserError(Exception):
    """Wrong usage or unreadable input. The message names the cause."""


class DamageError(UserError):
    """Bytes that do not follow their format."""
