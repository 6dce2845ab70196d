"""What is special to rwthlm's command line: abbreviations, its config file, its exit status."""

import logging
from collections.abc import Iterator
from itertools import islice
from typing import Any

import click

from rwlm.errors import UsageError
from rwlm.text import read_lines

_ADDED = {"--threads", "--precision"}  # must not make an old abbreviation ambiguous
_OFF = {"false", "no", "off", "0"}


class RwthlmCommand(click.Command):
    """Every failure has exit status 1."""

    def parse_args(self, context: click.Context, arguments: list[str]) -> list[str]:
        try:
            return super().parse_args(context, list(self._spelled_out(context, arguments)))
        except (click.UsageError, UsageError) as error:
            _with_status_1(error)
            raise

    def invoke(self, context: click.Context) -> Any:
        try:
            return super().invoke(context)
        except (click.UsageError, UsageError) as error:
            _with_status_1(error)
            raise

    def _spelled_out(self, context: click.Context, arguments: list[str]) -> Iterator[str]:
        options, rest, seen = _options(context), iter(arguments), set()
        for argument in rest:
            if argument == "--":
                yield from (argument, *rest)
            elif not argument.startswith("--"):
                yield argument
            else:
                prefix, equals, value = argument.partition("=")
                names = [name for name in options if name.startswith(prefix)]
                names = [prefix] if prefix in names else sorted(set(names) - _ADDED) or names
                if not names:
                    raise click.NoSuchOption(prefix, ctx=context)
                if len(names) > 1:
                    raise UsageError(f"{prefix} is ambiguous: it begins {', '.join(names)}")
                if names[0] in seen:
                    raise UsageError(f"{names[0]} is given twice")
                seen.add(names[0])
                yield names[0] + equals + value
                if not (equals or options[names[0]].is_flag):
                    yield from islice(rest, 1)  # its value, whatever that looks like


def _with_status_1(error: Exception) -> None:
    setattr(error, "exit_code" if isinstance(error, click.UsageError) else "exit_status", 1)


def _options(context: click.Context) -> dict[str, click.Option]:
    parameters = context.command.get_params(context)
    return {name: p for p in parameters if isinstance(p, click.Option) for name in p.opts}


def read_config(context: click.Context, parameter: click.Parameter, path: str | None) -> None:
    """Make the file's `name = value` lines the defaults of the other options."""
    if path is None:
        return
    options, section = _options(context), ""
    values: dict[str, Any] = {"files": []}
    for number, line in read_lines(path, errors="surrogateescape"):
        if not (line := line.partition("#")[0].strip()):
            continue
        if line.startswith("[") and line.endswith("]"):
            section = f"{line[1:-1]}."
            continue
        name, equals, value = map(str.strip, line.partition("="))
        name, where = section + name, f"{path}:{number}"
        option = options.get(f"--{name}")
        if not equals:
            raise UsageError(f"{where}: expected `name = value`", "A switch is written as `unk =`.")
        if name == "positional":
            values["files"].append(value)
        elif option is None or option.name is None or option.is_eager:
            raise UsageError(
                f"{where}: there is no option {name!r}", "Use the full names of --help."
            )
        elif option.name in values:
            raise UsageError(f"{where}: {name} is given twice")
        elif option.is_flag:
            values[option.name] = value.lower() not in _OFF
            if not values[option.name]:
                logging.getLogger("rwlm").warning(f"{where}: {name} is off; rwthlm turned it on")
        else:
            try:
                values[option.name] = option.type(value)
            except click.BadParameter as error:
                raise UsageError(f"{where}: {name}: {error.message}") from error
    context.default_map = values
