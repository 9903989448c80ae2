"""Commands from a file, one per line."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Iterator

from tfdbg_cli.commands.interpreter import LONGEST_LINE, run_line
from tfdbg_cli.commands.result import CANNOT_TELL, FAILED, FINE, FOUND, Quit
from tfdbg_cli.commands.session import Session
from tfdbg_cli.commands.text_files import as_text
from tfdbg_cli.frontends.printer import Printer, abandon_output
from tfdbg_cli.model.errors import UserError

_BY_SEVERITY = (FINE, CANNOT_TELL, FOUND, FAILED)
_NOT_TEXT = "this is not text; save the file as UTF-8"


def run_batch(session: Session, printer: Printer, path: str, keep_going: bool) -> int:
    """The gravest exit code of its commands. A verdict does not stop it; an error does."""
    name, code = "<stdin>" if path == "-" else path, FINE
    with _open(path) as lines, contextlib.suppress(Quit):
        if session.path is not None:
            session.open_dump()  # If it is unreadable, no line is to blame.
        for number, line in enumerate(lines, 1):
            try:
                if "\0" in line:
                    raise UserError(_NOT_TEXT)
                session.refresh()
                if outcome := run_line(session, line.rstrip("\n"), as_json=printer.as_json):
                    code = max(code, outcome.result.exit_code, key=_BY_SEVERITY.index)
                    printer.show(outcome, session)
            except BrokenPipeError:  # As with `| head`. The verdicts so far still stand.
                abandon_output()
                break
            except UserError as error:
                printer.warn_of_problems(session)
                printer.error(f"{name}:{number}: {error}")
                code = FAILED
                if not keep_going or len(line) > LONGEST_LINE or "\0" in line:
                    break
    return code


@contextlib.contextmanager
def _open(path: str) -> Iterator[Iterator[str]]:
    try:
        stream = sys.stdin.buffer if path == "-" else open(path, "rb")  # noqa: SIM115
    except OSError as error:
        raise UserError(f"cannot read {path}: {error.strerror}") from error
    with as_text(stream) as text:
        yield iter(lambda: text.readline(LONGEST_LINE + 2), "")
