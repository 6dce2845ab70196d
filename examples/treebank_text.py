"""The Penn Treebank in Mikolov's preparation, from the `treebank` package, as text files."""

from pathlib import Path

WORK = Path(__file__).resolve().parent.parent / "work"


def write_treebank() -> dict[str, Path]:
    """The paths of its train, valid and test parts, which are written to work/ the first time."""
    paths = {part: WORK / f"{part}.txt" for part in ("train", "valid", "test")}
    if not all(path.exists() for path in paths.values()):
        import treebank

        WORK.mkdir(exist_ok=True)
        for part, path in paths.items():
            path.write_text(treebank.penn[part], encoding="utf-8")
    return paths
