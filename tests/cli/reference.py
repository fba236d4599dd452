"""docs/cli.md, made from the commands' own help."""

import click

from memweave.cli.app import COMMANDS_BY_JOB
from memweave.cli.commands import load
from tests.support import REPOSITORY

cli = load()
OPENING = """\
# Command line

`mem` and `memweave` are the same program. The exit status is 0 when done, also with no results, 1 when it
failed and 2 for wrong usage. With `--json`, standard output holds one JSON value and nothing else; warnings
and progress go to standard error. Every command takes, before or after its name:

| option | meaning |
| --- | --- |
{shared}

*Scope* below stands for these; [writing.md](writing.md#scopes) says who sees what.

| option | meaning |
| --- | --- |
{scope}

## Which command does which job

| job | command | what it does |
| --- | --- | --- |
{jobs}
"""
SHARED, SCOPE = {"workspace", "backend", "debug"}, {"user", "agent", "namespace", "all_scopes"}


def commands(group=cli, prefix=""):
    for name, command in sorted(group.commands.items()):
        if not is_only_a_group(command):
            yield prefix + name, command
        if isinstance(command, click.Group):
            yield from commands(command, f"{prefix}{name} ")


def is_only_a_group(command):
    return isinstance(command, click.Group) and not command.invoke_without_command


def rows(command, names):
    options = (parameter for parameter in command.params if isinstance(parameter, click.Option))
    records = (p.get_help_record(click.Context(command)) for p in options if p.name in names)
    cells = ((usage, meaning.partition("  [")[0]) for usage, meaning in filter(None, records))
    return "\n".join(f"| `{usage.replace('|', ', ')}` | {meaning} |" for usage, meaning in cells)


def jobs():
    for job, names in COMMANDS_BY_JOB.items():
        for number, name in enumerate(names.split()):
            command = cli.commands[name]
            anchor = f"{name}-{min(command.commands)}" if is_only_a_group(command) else name
            summary = command.help.partition("\n\n")[0]
            yield f"| {'' if number else job} | [`{name}`](#{anchor}) | {summary} |"


def reference():
    search = cli.commands["search"]
    tables = {"shared": rows(search, SHARED), "scope": rows(search, SCOPE), "jobs": "\n".join(jobs())}
    sections = [OPENING.format(**tables)]
    for name, command in commands():
        names = {parameter.name for parameter in command.params}
        usage = command.collect_usage_pieces(click.Context(command))[1:]
        common = ["[scope]"] * (names >= SCOPE) + ["[--json]"] * ("as_json" in names)
        own = rows(command, names - SHARED - {"as_json"} - (SCOPE if names >= SCOPE else set()))
        table = f"\n| option | meaning |\n| --- | --- |\n{own}\n" if own else ""
        sections.append(
            f"## {name}\n\n`{' '.join(['mem', name, *usage, *common])}`\n\n{command.help}\n{table}"
        )
    return "\n".join(sections)


if __name__ == "__main__":
    (REPOSITORY / "docs/cli.md").write_text(reference(), encoding="utf-8")
