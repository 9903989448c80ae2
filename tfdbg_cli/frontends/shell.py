"""The command line: picks a front end, and turns every expected failure into one line."""

from __future__ import annotations

import os
import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING

from tfdbg_cli.commands import lexer
from tfdbg_cli.commands.interpreter import HELP_FLAGS, Outcome, run_command, run_line
from tfdbg_cli.commands.registry import command_named
from tfdbg_cli.commands.result import FAILED, FINE, Quit
from tfdbg_cli.commands.session import Session
from tfdbg_cli.frontends.launch import Launch, parse, usage
from tfdbg_cli.frontends.printer import Printer, ProgressBars, abandon_output
from tfdbg_cli.model.errors import UserError
from tfdbg_cli.model.progress import Watcher, watched_by

if TYPE_CHECKING:
    from concurrent.futures import Executor

INTERRUPTED = 130
_COMPLETION = "_TFDBG_CLI_COMPLETE"  # As click would name it.


def run(arguments: Sequence[str]) -> int:
    """The exit code."""
    printer = Printer()
    try:
        if _COMPLETION in os.environ:
            from tfdbg_cli.frontends.shell_completion import answer

            print(answer(_COMPLETION), flush=True)
            return FINE
        launch = parse(arguments)
        printer = Printer(as_json=launch.json, color=launch.color)
        with watched_by(ProgressBars() if sys.stderr.isatty() else Watcher()):
            return _dispatch(launch, printer)
    except Quit:
        return FINE
    except KeyboardInterrupt:
        return INTERRUPTED
    except BrokenPipeError:
        abandon_output()
        return FINE
    except UserError as error:
        printer.error(str(error))
    except MemoryError:
        printer.error("out of memory")
    except OSError as error:
        abandon_output()
        printer.error(f"{error.filename or 'cannot write the output'}: {error.strerror}")
    return FAILED


def _dispatch(launch: Launch, printer: Printer) -> int:
    if launch.maker == "record":
        from tfdbg_cli.frontends.record import run_record

        return run_record(launch, printer)
    if launch.maker == "listen":
        from tfdbg_cli.frontends.listen import run_listen

        return run_listen(launch, printer)
    if launch.scheduler is None:
        return _run_session(launch, printer, None)
    if launch.follow:
        raise UserError("--follow reads only what is new, and does so here; leave out --scheduler")
    from tfdbg_cli.frontends.cluster import connected

    with connected(launch.scheduler) as executor:
        return _run_session(launch, printer, executor)


def _run_session(launch: Launch, printer: Printer, executor: Executor | None) -> int:
    session = Session(
        launch.dump,
        cache=not launch.no_cache,
        jobs=launch.jobs,
        executor=executor,
        follow=launch.follow,
        timeout=launch.timeout,
    )
    words = ["version"] if launch.version else launch.words
    if words and words[0] in HELP_FLAGS:
        print(usage(), end="", flush=True)
        return FINE
    if launch.timeout is not None and not launch.follow:
        raise UserError("--timeout works only together with --follow")
    if launch.follow and launch.dump is None:
        raise UserError("--follow needs a dump: tfdbg-cli DUMP --follow")
    if launch.batch is not None:
        from tfdbg_cli.frontends.batch import run_batch

        return run_batch(session, printer, launch.batch, launch.keep_going)
    if words and launch.follow:
        from tfdbg_cli.frontends.following import run_following

        return run_following(session, printer, words, lambda: _run_one(session, printer, words))
    if words:
        return _run_one(session, printer, words)
    if launch.dump is None:
        sys.stderr.write(usage())
        return FAILED
    if launch.ui == "readline" or (sys.stdout.isatty() and not launch.json):
        from tfdbg_cli.frontends.interactive import run_interactive

        return run_interactive(session, printer, launch)
    return _run_one(session, printer, ["info"])


def _run_one(session: Session, printer: Printer, words: list[str]) -> int:
    """The words as the shell split them, or a whole command line quoted as one."""
    outcome: Outcome | None
    try:
        if len(words) == 1:
            outcome = run_line(session, words[0], as_json=printer.as_json)
        elif words[-2] in (">", ">>"):
            line = f"{lexer.join(*words[:-2])} {words[-2]} {lexer.quote(words[-1])}"
            outcome = run_line(session, line, as_json=printer.as_json)
        else:
            outcome = Outcome(run_command(session, command_named(words[0]), words[1:]))
    except UserError as error:
        printer.warn_of_problems(session)  # Damage may be why a name was not found.
        if "unexpected extra" in str(error) and session.path is None:
            raise UserError(f"{error}; the dump goes first: tfdbg-cli DUMP COMMAND") from None
        raise
    if outcome is None:
        raise UserError("the command is empty; see tfdbg-cli --help")
    try:
        printer.show(outcome, session)
    except BrokenPipeError:  # As with `| head`. A verdict still stands.
        abandon_output()
    return outcome.result.exit_code
