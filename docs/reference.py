"""Write the command reference from the registry: python docs/reference.py"""

import inspect
from pathlib import Path

import click

from tfdbg_cli.commands.registry import TOPICS, commands_in
from tfdbg_cli.frontends import launch, listen, record

PAGE = Path(__file__).with_name("commands.md")
OPENING = """# Command reference

`python docs/reference.py` writes this page from the commands' own declarations, which
`tfdbg-cli help COMMAND` also shows. [Scripting](scripting.md) gives the syntax and the JSON.
"""


def section(title, command):
    context = click.Context(command)
    arguments = [p.make_metavar(context) for p in command.params if isinstance(p, click.Argument)]
    lines = [f"### {title}", ""]
    if aliases := getattr(command, "aliases", ()):
        lines += [f"Also `{'`, `'.join(aliases)}`.", ""]
    if arguments:
        lines += ["```", " ".join([title, *arguments]), "```", ""]
    lines += [inspect.cleandoc(command.help).replace("\b\n", ""), ""]
    if options := [
        p.get_help_record(context) for p in command.params if isinstance(p, click.Option)
    ]:
        rows = [(f"`{usage}`", " ".join(text.split())) for usage, text in options]
        cells = (" | ".join(cell.replace("|", "\\|") for cell in row) for row in rows)
        lines += ["| Option | |", "|---|---|", *(f"| {row} |" for row in cells), ""]
    return "\n".join(lines)


def page():
    programs = {"tfdbg-cli": launch.launcher, "record": record.recorder, "listen": listen.options}
    topics = {"The program": programs}
    for topic, modules in TOPICS.items():
        topics[topic] = {command.name: command for command in commands_in(modules)}
    pieces = [OPENING]
    for topic, commands in topics.items():
        pieces += [f"## {topic}\n", *(section(*entry) for entry in commands.items())]
    return "\n".join(pieces)


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
