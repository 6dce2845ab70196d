"""rwlm plot"""

import click


@click.command()
@click.argument("models", metavar="MODEL...", nargs=-1, required=True)
@click.option("-o", "--output", required=True, metavar="PATH", help="A .png, .svg or .pdf file.")
@click.option("--across", type=click.Choice(["epoch", "seconds"]), default="epoch", help="x axis.")
def command(models: tuple[str, ...], output: str, across: str) -> None:
    """Draw the learning curves of models, finished or still training.

    The figures come from MODEL.log.jsonl, which may be named instead.
    """
    from rwlm.tasks.plot import plot

    plot(models, output, across)
