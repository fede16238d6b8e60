"""A command for each verb."""

import json
from typing import Annotated

import typer

import imgcls
from imgcls import cluster, stopping
from imgcls.cli import printing

app = typer.Typer(
    help="Train, evaluate and use image classifiers.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

CONFIG_HELP = "A shipped config's name, or a Python file with get_config()."
SOURCE_HELP = "A path, tfds:NAME, digits or digit_pairs."
Model = Annotated[
    str, typer.Argument(metavar="MODEL", help="A run folder, an export, hf:OWNER/NAME, or a folder of its files.")
]
Data = Annotated[str | None, typer.Option(metavar="SOURCE", help=SOURCE_HELP)]
NeededData = Annotated[str, typer.Option(metavar="SOURCE", help=SOURCE_HELP)]
Json = Annotated[bool, typer.Option("--json", help="Print machine-readable results.")]
OVERRIDES = "Change a key of the config with --config.KEY=VALUE, such as --config.{}."


@app.command(epilog=OVERRIDES.format("train.epochs=5"))
def train(
    context: typer.Context,
    config: Annotated[str, typer.Argument(metavar="CONFIG", help=CONFIG_HELP)],
    workdir: Annotated[str, typer.Option(metavar="DIR", help="The run's folder.")],
    data: Data = None,
    as_json: Json = False,
) -> None:
    """Train a classifier. The same command again resumes."""
    with stopping.watching(owns_process=True):
        summary = imgcls.train(config, workdir, data, context.obj)
    if cluster.index == 0:
        print(json.dumps(summary) if as_json else printing.summary(summary, workdir))


@app.command("eval", epilog=OVERRIDES.format("data.skip_unreadable=true"))
def evaluate(
    context: typer.Context,
    model: Model,
    data: Data = None,
    split: Annotated[str | None, typer.Option(metavar="NAME", help="By default, the test split.")] = None,
    as_json: Json = False,
) -> None:
    """Score a model on its own data, or on another source."""
    metrics = imgcls.eval(model, data, split, context.obj)
    print(json.dumps(metrics) if as_json else printing.evaluation(metrics))


@app.command(epilog=OVERRIDES.format("data.skip_unreadable=true"))
def predict(
    context: typer.Context,
    model: Model,
    paths: Annotated[list[str], typer.Argument(metavar="PATH...", help="Image files, or folders of them.")],
    top: Annotated[int | None, typer.Option(metavar="K", min=1, help="How many labels to give an image.")] = None,
    as_json: Json = False,
) -> None:
    """Label images."""
    for prediction in imgcls.predict(model, paths, top, context.obj):
        print(json.dumps(prediction) if as_json else printing.prediction(prediction))


@app.command(epilog=OVERRIDES.format("data.skip_unreadable=true"))
def embed(
    context: typer.Context,
    model: Model,
    data: NeededData,
    out: Annotated[str, typer.Option(metavar="FILE.npz", help="Where to save them.")],
    split: Annotated[str | None, typer.Option(metavar="NAME", help="By default, all of the source.")] = None,
    as_json: Json = False,
) -> None:
    """Save the features of images, with their ids and labels."""
    count, width = imgcls.embed(model, data, out, split, context.obj)["features"].shape
    written = {"path": out, "count": count, "width": width}
    print(json.dumps(written) if as_json else f"Saved {width:,} features of {count:,} images in {printing.text(out)}.")


@app.command(epilog=OVERRIDES.format("data.skip_unreadable=true"))
def few_shot(
    context: typer.Context,
    model: Model,
    data: NeededData,
    shots: Annotated[str, typer.Option(metavar="K,...", help="Examples of each class.")] = "1,5",
    ways: Annotated[int | None, typer.Option(metavar="N", help="Episodes of N classes, with prototypes.")] = None,
    draws: Annotated[int | None, typer.Option(metavar="N", help="By default 10, or 600 episodes.")] = None,
    seed: int = 0,
    as_json: Json = False,
) -> None:
    """Score a model's features on classes that it learns from a few examples."""
    result = imgcls.few_shot(model, data, shots, ways, draws, seed, context.obj)
    print(json.dumps(result) if as_json else printing.few_shot(result))


@app.command()
def export(
    context: typer.Context,
    model: Model,
    out: Annotated[str, typer.Option(metavar="PATH", help="A new folder.")],
    as_json: Json = False,
) -> None:
    """Save a model as safetensors, JSON and StableHLO."""
    written = imgcls.export(model, out, context.obj)
    print(json.dumps(written) if as_json else f"Saved {', '.join(written['files'])} in {printing.text(out)}.")


@app.command(epilog=OVERRIDES.format("data.label_column=species"))
def inspect(
    context: typer.Context,
    source: Annotated[str, typer.Argument(metavar="SOURCE", help=SOURCE_HELP)],
    samples: Annotated[
        str | None, typer.Option(metavar="FILE.png", help="Save a picture of augmented samples.")
    ] = None,
    config: Annotated[
        str, typer.Option("--config", metavar="CONFIG", help="Read and augment as this config does.")
    ] = "photos_resnet18",
    as_json: Json = False,
) -> None:
    """Describe a source, and look for faults in it."""
    findings = imgcls.inspect(source, samples, config, context.obj)
    print(json.dumps(findings) if as_json else printing.inspection(findings))


@app.command(epilog=OVERRIDES.format("data.skip_unreadable=true"))
def pack(
    context: typer.Context,
    source: Annotated[str, typer.Argument(metavar="SOURCE", help=SOURCE_HELP)],
    out: Annotated[str, typer.Option(metavar="DIR", help="A new folder.")],
    size: Annotated[int, typer.Option(metavar="PIXELS", help="The most that a shorter side keeps.")] = 256,
    quality: Annotated[int, typer.Option(metavar="1-100", help="Of the JPEGs of shrunk images.")] = 90,
    as_json: Json = False,
) -> None:
    """Shrink a source into records that train faster. The same command again resumes."""
    packed = imgcls.pack(source, out, size, quality, context.obj)
    sizes = ", ".join(f"{count:,} {name}" for name, count in packed["counts"].items())
    line = f"Packed {sizes} images into {packed['bytes'] / 1e6:,.1f} MB in {printing.text(out)}."
    print(json.dumps(packed) if as_json else line)


@app.command(epilog=OVERRIDES.format("train.epochs=5"))
def configs(
    context: typer.Context,
    config: Annotated[str | None, typer.Argument(metavar="[CONFIG]", help=CONFIG_HELP)] = None,
    as_json: Json = False,
) -> None:
    """List the shipped configs, or print one with all of its keys."""
    if config is None:
        shipped = imgcls.configs()
        print(json.dumps(shipped) if as_json else printing.table(list(shipped.items())))
    else:
        resolved = imgcls.configs(config, context.obj).to_dict()
        print(json.dumps(resolved) if as_json else printing.config(resolved))
