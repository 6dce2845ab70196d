"""What holds for the strings and numbers of every command, whichever option takes them."""

import math
from typing import Any

import click
from click.shell_completion import CompletionItem

_WORDS = {"WORD", "WORDS", "LABEL"}  # the metavars of strings that are text, and name no file


class _Text(click.types.StringParamType):
    """Most strings name files, which readers check themselves; so the shell offers files."""

    def shell_complete(
        self, context: click.Context, parameter: click.Parameter, incomplete: str
    ) -> list[CompletionItem]:
        return [CompletionItem(incomplete, type="file")]


class _CheckedText(_Text):
    def convert(self, value: Any, parameter: Any, context: Any) -> str:
        text: str = super().convert(value, parameter, context)
        if not text and parameter.default != "":  # it must not pass for an option left out
            self.fail("it is empty. Is a shell variable not set?", parameter, context)
        if parameter.metavar in _WORDS:
            try:
                text.encode()
            except UnicodeError:
                self.fail("it is not text in this locale's encoding.", parameter, context)
        elif text == "-" and parameter.name != "output":
            first = context.meta.setdefault("rwlm.stdin", parameter)
            if first is not parameter:
                taken = first.get_error_hint(context)
                self.fail(f"{taken} is - already, and only one file can be.", parameter, context)
        return text


class _Range(click.FloatRange):
    """NaN fails no comparison, so click lets it into every range."""

    def convert(self, value: Any, parameter: Any, context: Any) -> float:
        number: float = super().convert(value, parameter, context)
        if math.isnan(number):
            self.fail(f"{value} is not a number.", parameter, context)
        return number


def check_values(command: click.Command) -> None:
    native = type(command) is click.Command  # to rwthlm, an empty string is an option left out
    for parameter in command.params:
        kind = parameter.type
        if kind is click.STRING:
            parameter.type = _CheckedText() if native else _Text()
        elif native and type(kind) is click.FloatRange:
            parameter.type = _Range(kind.min, kind.max, kind.min_open, kind.max_open)
