"""`postharvest demo`"""

from pathlib import Path

from postharvest.cli.arguments import Output


def demo(*, output: Output = Path("postharvest-demo")) -> None:
    """Simulate cigar leaves, train the stack on them and read a new batch. Nothing is downloaded.

    Parameters
    ----------
    output
        The folder to work in.
    """
    import shlex

    from postharvest.cli import build_app
    from postharvest.cli.simulate import claim_folder
    from postharvest.errors import needs_extra

    with needs_extra("train"):
        import sklearn  # noqa: F401 - fail before simulating, not after

    claim_folder(output)
    old, new, model = output / "training", output / "new-batch", output / "moisture.phm"
    columns = ["--target", "moisture", "--group", "batch", "--time", "day", "--use", "position"]
    for step in (
        ["simulate", "leaves", "-o", old],
        ["simulate", "leaves", "-o", new, "--batches", "1", "--leaves", "12", "--seed", "1"],
        ["train", "moisture", old / "leaves.csv", *columns, "--method", "stacking", "-o", model],
        ["predict", model, new / "leaves.csv", "-o", output / "readings.csv"],
    ):
        words = [word.as_posix() if isinstance(word, Path) else str(word) for word in step]
        print(f"\n$ postharvest {shlex.join(words)}", flush=True)
        build_app()(words, print_error=False, exit_on_error=False)
    print(f"\nOpen the report in a browser: {model.with_suffix('.html').absolute()}")
