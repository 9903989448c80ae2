"""The commands that steer a running job, under `tfdbg-cli listen`."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import click

from tfdbg_cli.commands.arguments import Regex, completions
from tfdbg_cli.commands.registry import command
from tfdbg_cli.commands.result import Json, Message, Result
from tfdbg_cli.commands.session import Session
from tfdbg_cli.model.errors import UserError
from tfdbg_cli.model.names import some_of
from tfdbg_cli.model.suggest import did_you_mean
from tfdbg_cli.text.phrases import plural
from tfdbg_cli.text.rich import RichLine, linked

if TYPE_CHECKING:
    from click.shell_completion import CompletionItem

    from tfdbg_cli.live.job import LiveJob

Patterns = Sequence[re.Pattern[str]]

_NAMED = 5


class _LiveTensors(Regex):
    """Completes to the tensors that the job can send, whether or not it has."""

    def shell_complete(
        self, ctx: click.Context, param: Any, incomplete: str
    ) -> list[CompletionItem]:
        names = ctx.obj.job.tensors() if ctx.obj.job else []
        return completions(names, incomplete)


_wait_option = click.option(
    "--wait",
    type=click.FloatRange(0),
    default=0,
    metavar="SECONDS",
    help="Return only once the job has paused, or after so long.",
)


@command("watch")
@click.argument("patterns", type=_LiveTensors(), nargs=-1, metavar="[REGEX]...")
def watch(session: Session, patterns: Patterns) -> Result:
    """Have the job send tensors, or list those that it sends.

    REGEX matches from the start of a name, as in lt -n; `watch .` takes everything. It also
    applies to graphs that the job has yet to run. A change takes effect at the next Session.run or
    `continue`.
    """
    job = _job(session)
    if patterns:
        return _change(job, job.watch, patterns, "Watching")
    title = f"Watching {len(job.watched):,} of {plural(len(job.tensors()), 'tensor')}"
    return _report(job, [title, *(f"  {name}" for name in job.watched)])


@command("unwatch")
@click.argument("patterns", type=_LiveTensors(), nargs=-1, required=True, metavar="REGEX...")
def unwatch(session: Session, patterns: Patterns) -> Result:
    """Stop storing tensors and pausing at them."""
    job = _job(session)
    return _change(job, job.unwatch, patterns, "No longer watching")


@command("break")
@click.argument("patterns", type=_LiveTensors(), nargs=-1, metavar="[REGEX]...")
@click.option("-d", "--delete", is_flag=True, help="Stop pausing at them, but keep watching.")
@_wait_option
def break_at(session: Session, patterns: Patterns, delete: bool, wait: float) -> Result:
    """Pause the job at tensors, or list its breakpoints.

    The job pauses once it has computed and sent the tensor, before any op uses it. REGEX is as for
    `watch`. With -d and no REGEX, every breakpoint is deleted.
    """
    job = _job(session)
    if delete:
        patterns = patterns or [re.compile("")]
        return _change(job, job.delete_breakpoints, patterns, "Not pausing at", wait)
    if patterns:
        return _change(job, job.set_breakpoints, patterns, "Pausing at", wait)
    job.wait_for_pause(wait)
    names = job.breakpoints
    return _report(job, [plural(len(names), "breakpoint"), *(f"  {name}" for name in names)])


@command("continue", "cont")
@click.argument("count", type=click.IntRange(1), default=1)
@_wait_option
def run_on(session: Session, count: int, wait: float) -> Result:
    """Let a paused job run to its next breakpoint.

    With COUNT, it pauses only at the COUNTth from here.
    """
    job = _job(session)
    if not job.resume(count):
        raise UserError("the job is not paused; `break REGEX` makes it pause")
    job.wait_for_pause(wait)
    return _report(job, [])


def status_line(job: LiveJob) -> RichLine:
    return linked(job.status(), "continue", "warning") if job.pauses else RichLine(job.status())


def _job(session: Session) -> LiveJob:
    if session.job is None:
        name = click.get_current_context().command.name
        raise UserError(f"{name} needs a running job: tfdbg-cli listen -o DUMP")
    return session.job


def _change(
    job: LiveJob,
    change: Callable[[re.Pattern[str]], list[str]],
    patterns: Patterns,
    outcome: str,
    wait: float = 0,
) -> Result:
    lines, matched = [], set[str]()
    for pattern in patterns:
        if names := change(pattern):
            lines.append(f"{outcome} {some_of(names, _NAMED)}")
        else:
            hint = did_you_mean(pattern.pattern, job.tensors()) or "."
            lines.append(f"{pattern.pattern!r} matches nothing yet, and is kept for later{hint}")
        matched.update(names)
    job.wait_for_pause(wait)
    return _report(job, lines, matched=sorted(matched))


def _report(job: LiveJob, lines: Sequence[str], **more: list[str]) -> Result:
    pauses = job.pauses
    data: Json = {
        "url": job.url,
        "steps": job.writer.steps,
        "watched": job.watched,
        "breakpoints": job.breakpoints,
        "paused": [{"name": pause.tensor, "step": pause.step} for pause in pauses],
    }
    return Message([*lines, status_line(job)], data | more)
