"""rwlm train"""

import json
from dataclasses import Field, fields
from typing import Any

import click

from rwlm.cli import STARTED
from rwlm.config import Config, make_config


def _as_option(setting: Field[Any]) -> click.Option:
    """No option has a default of its own, so that one not given leaves the config file's value."""
    name = setting.name.replace("_", "-")
    kind, text = setting.metadata["kind"], setting.metadata["help"]
    if kind is bool:
        flag = f"--{name}/--no-{name}" if setting.default is None else f"--{name}"
        return click.Option([flag], is_flag=True, default=None, help=text)
    if setting.default:
        text += f"  [default: {setting.default}]"
    if isinstance(kind, str):
        return click.Option([f"--{name}"], metavar=kind, multiple=name == "train", help=text)
    kind = click.Choice(kind) if isinstance(kind, tuple) else kind
    return click.Option([f"--{name}"], type=kind, help=text)


@click.command(params=[_as_option(setting) for setting in fields(Config)])
@click.argument("model")
@click.option("--config", metavar="FILE.toml", help="Settings by these names. Options override it.")
@click.option("--json", "as_json", is_flag=True, help="Print the run's figures as JSON.")
def command(model: str, config: str | None, as_json: bool, **options: Any) -> None:
    """Train a language model and write it to MODEL.

    Only --train and --dev are needed: what is left out is chosen to suit the text.
    """
    settings = make_config(config, **options)

    from rwlm.training.run import train

    summary = train(model, settings, config, STARTED)
    if as_json and summary:
        click.echo(json.dumps(summary))
