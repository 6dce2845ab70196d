"""The command line, called in this process so that its errors arrive as exceptions."""

from click.testing import CliRunner

from rwlm.cli import rwlm


def run(*arguments):
    """Returns what it prints."""
    result = CliRunner().invoke(rwlm, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout
