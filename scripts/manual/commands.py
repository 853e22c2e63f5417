"""docs/reference/commands.md, from click's commands."""

import inspect
from collections.abc import Iterator

import click

from hpod.cli.main import GROUPS, cli
from scripts.manual import markup

_INTRODUCTION = """\
This page lists every command with its options, as `hpod COMMAND --help` does.
[Running experiments](../running.md#in-shell-scripts) has the exit codes, and completion for your shell."""


def blocks() -> Iterator[str]:
    yield "# Commands"
    yield _INTRODUCTION
    root = click.Context(cli, info_name="hpod")
    yield markup.table(
        ("to", "use"),
        (
            (title.lower(), ", ".join(f"[`{name}`](#hpod-{name})" for name in names))
            for title, names in GROUPS.items()
        ),
    )
    for title, names in GROUPS.items():
        yield f"## {title}"
        for name in names:
            yield from _command(root, name)


def _command(parent: click.Context, name: str) -> Iterator[str]:
    command = parent.command.get_command(parent, name)
    context = click.Context(command, info_name=name, parent=parent)
    yield f"### {context.command_path}"
    yield markup.code(" ".join([context.command_path, *command.collect_usage_pieces(context)]), "text")
    yield markup.paragraphs(markup.options_as_code(inspect.cleandoc(command.help)))
    options = [each for each in command.params if isinstance(each, click.Option)]
    records = filter(None, (each.get_help_record(context) for each in options))
    yield markup.bullets(
        f"`{option}`: {markup.options_as_code(text)}".removesuffix(": ") for option, text in records
    )
    if isinstance(command, click.Group):
        for child in command.list_commands(context):
            yield from _command(context, child)
