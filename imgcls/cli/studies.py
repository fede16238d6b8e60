"""The commands that study models: many side by side, or one in depth."""

import json
from typing import Annotated, Literal

import typer

import imgcls
from imgcls.cli import printing
from imgcls.cli.options import OVERRIDES, Config, Data, Json, Model, Overwrite, Trust, app
from imgcls.runtime import stopping
from imgcls.runtime.errors import UserError
from imgcls.runtime.progress import say


@app.command(epilog=OVERRIDES.format("train.epochs=5"))
def sweep(
    context: typer.Context,
    config: Config,
    workdir: Annotated[str, typer.Option(metavar="DIR", help="The sweep's folder.")],
    data: Data = None,
    grid: Annotated[list[str] | None, typer.Option(metavar="KEY=A,B", help="Values to try; may be repeated.")] = None,
    seeds: Annotated[int | None, typer.Option(metavar="N", min=1, help="Runs of each variant.")] = None,
    folds: Annotated[int | None, typer.Option(metavar="K", min=2, help="Cross-validate in K folds.")] = None,
    test_all: Annotated[
        bool, typer.Option("--test-all", help="At the end test every variant, not the best alone.")
    ] = False,
    trust_code: Trust = False,
    as_json: Json = False,
) -> None:
    """Train a config's variants, choose on validation, and test the best. The same command again resumes."""
    with stopping.watching(owns_process=True):
        result = imgcls.sweep(config, workdir, data, grid, seeds, folds, context.obj, test_all, trust_code)
    if as_json:
        print(json.dumps(result))
    elif all(trial["validation"] or trial["error"] for trial in result["trials"]):
        table = imgcls.compare(workdir)
        print(table.text(printing.width()))
        print(printing.winner(result["best"], result["metric"]) if result["best"] else "No variant has been chosen.")


@app.command()
def compare(
    context: typer.Context,
    folders: Annotated[list[str], typer.Argument(metavar="DIR...", help="Sweeps, runs, or folders of them.")],
    metric: Annotated[str | None, typer.Option(metavar="NAME", help="By default, what the runs chose by.")] = None,
    baseline: Annotated[str | None, typer.Option(metavar="NAME", help="By default, the first row.")] = None,
    form: Annotated[Literal["table", "markdown", "csv", "latex"], typer.Option("--format")] = "table",
    curves: Annotated[str | None, typer.Option(metavar="FILE.png", help="Save the learning curves.")] = None,
    scores: Annotated[str | None, typer.Option(metavar="FILE.png", help="Save the scores against a key.")] = None,
    against: Annotated[str | None, typer.Option(metavar="KEY", help="The key for --scores.")] = None,
    columns: Annotated[
        str | None,
        typer.Option(
            metavar="NAME,...",
            help="Of name, validation, test, difference, verdict, runs, parameters, flops, seconds, and config keys.",
        ),
    ] = None,
    overwrite: Overwrite = False,
    as_json: Json = False,
) -> None:
    """Tabulate runs: what differs, their scores, and whether a difference is more than noise."""
    if context.obj:
        raise UserError("compare reads finished runs, so it takes no --config.KEY.")
    table = imgcls.compare(
        folders,
        metric=metric,
        baseline=baseline,
        curves=curves,
        scores=scores,
        against=against,
        columns=columns,
        overwrite=overwrite,
    )
    if as_json or form == "csv":
        print(f"{json.dumps(table)}\n" if as_json else table.csv(), end="")
        say("\n".join(map(printing.text, table.notes)))
    else:
        print(table.text(printing.width()) if form == "table" else getattr(table, form)())


@app.command(epilog=OVERRIDES.format("data.skip_unreadable=true"))
def report(
    context: typer.Context,
    model: Model,
    out: Annotated[str, typer.Option(metavar="FILE.html", help="Where to save the page.")],
    data: Data = None,
    split: Annotated[str | None, typer.Option(metavar="NAME", help="By default, the test split.")] = None,
    other: Annotated[str | None, typer.Option(metavar="SOURCE", help="A second data set of the same classes.")] = None,
    unknown: Annotated[str | None, typer.Option(metavar="SOURCE", help="Images of none of the classes.")] = None,
    samples: Annotated[int | None, typer.Option(metavar="N", min=1, help="Images for the costly checks.")] = None,
    training_samples: Annotated[int | None, typer.Option(metavar="N", min=1, help="Training labels to judge.")] = None,
    csv: Annotated[str | None, typer.Option(metavar="FILE.csv", help="Save the suspect labels.")] = None,
    overwrite: Overwrite = False,
    trust_code: Trust = False,
    as_json: Json = False,
) -> None:
    """Check whether a model can be trusted, and write the evidence into one HTML page."""
    results = imgcls.report(
        model, data, out, split, other, unknown, samples, training_samples, csv, context.obj, trust_code, overwrite
    )
    print(json.dumps(results) if as_json else printing.findings(results, out))
