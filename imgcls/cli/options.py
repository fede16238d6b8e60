"""The program, and the arguments that its commands share."""

from typing import Annotated

import typer

app = typer.Typer(
    help="Train, evaluate and use image classifiers.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

CONFIG_HELP = "A shipped config's name, or a Python file with get_config()."
SOURCE_HELP = "A path, tfds:NAME, digits or digit_pairs."
MODEL_HELP = "A run folder, a sweep, an export, hf:OWNER/NAME, or a folder of its files."
OVERRIDES = "Change a key of the config with --config.KEY=VALUE, such as --config.{}."

Config = Annotated[str, typer.Argument(metavar="CONFIG", help=CONFIG_HELP)]
Model = Annotated[str, typer.Argument(metavar="MODEL", help=MODEL_HELP)]
Data = Annotated[str | None, typer.Option(metavar="SOURCE", help=SOURCE_HELP)]
NeededData = Annotated[str, typer.Option(metavar="SOURCE", help=SOURCE_HELP)]
Trust = Annotated[bool, typer.Option("--trust-code", help="Run the Python code that a MODEL carries.")]
Overwrite = Annotated[
    bool, typer.Option("--overwrite", help="Replace an output that imgcls did not write, or that has been changed.")
]
Json = Annotated[bool, typer.Option("--json", help="Print machine-readable results.")]
