"""The commands that train one model or use one, and those for data and configs."""

import json
from collections.abc import Mapping, Sequence
from typing import Annotated, Any

import typer

import imgcls
from imgcls.cli import printing
from imgcls.cli.options import (
    CONFIG_HELP,
    OVERRIDES,
    SOURCE_HELP,
    Config,
    Data,
    Json,
    Model,
    NeededData,
    Overwrite,
    Trust,
    app,
)
from imgcls.runtime import cluster, stopping
from imgcls.runtime.errors import UserError


@app.command(epilog=OVERRIDES.format("train.epochs=5"))
def train(
    context: typer.Context,
    config: Config,
    workdir: Annotated[str, typer.Option(metavar="DIR", help="The run's folder.")],
    data: Data = None,
    trust_code: Trust = False,
    as_json: Json = False,
) -> None:
    """Train a classifier. The same command again resumes."""
    with stopping.watching(owns_process=True):
        summary = imgcls.train(config, workdir, data, context.obj, trust_code=trust_code)
    if cluster.index == 0:
        print(json.dumps(summary) if as_json else printing.summary(summary, workdir))


@app.command(epilog=OVERRIDES.format("train.strategy=sharded"))
def compile(
    context: typer.Context,
    config: Config,
    devices: Annotated[str, typer.Option(metavar="KIND:COUNT", help="Such as h100:8, a100:64 or h100:2x4.")],
    data: Data = None,
    classes: Annotated[int | None, typer.Option(metavar="N", help="How many, in place of asking the source.")] = None,
    trust_code: Trust = False,
    as_json: Json = False,
) -> None:
    """Find out whether a config fits on GPUs, without having one."""
    needs = imgcls.compile(config, devices, data, classes, context.obj, trust_code)
    print(json.dumps(needs) if as_json else printing.needs(needs))


@app.command("eval", epilog=OVERRIDES.format("data.skip_unreadable=true"))
def evaluate(
    context: typer.Context,
    model: Model,
    data: Data = None,
    split: Annotated[str | None, typer.Option(metavar="NAME", help="By default, the test split.")] = None,
    trust_code: Trust = False,
    as_json: Json = False,
) -> None:
    """Score a model on its own data, or on another source."""
    metrics = imgcls.eval(model, data, split, context.obj, trust_code=trust_code)
    print(json.dumps(metrics) if as_json else printing.evaluation(metrics))


@app.command(epilog=OVERRIDES.format("data.skip_unreadable=true"))
def predict(
    context: typer.Context,
    model: Model,
    paths: Annotated[list[str], typer.Argument(metavar="PATH...", help="Image files, or folders of them.")],
    top: Annotated[int | None, typer.Option(metavar="K", min=1, help="How many labels to give an image.")] = None,
    unknown: Annotated[
        float | None,
        typer.Option(metavar="RATE", help="Answer 'unknown' where unsure, wrongly for this share of known images."),
    ] = None,
    threshold: Annotated[
        float | None,
        typer.Option(metavar="P", help="Give the positive class, or any label of several, from this probability."),
    ] = None,
    coverage: Annotated[
        float | None,
        typer.Option(metavar="SHARE", help="Give sets of labels, which hold the true one for this share of images."),
    ] = None,
    locate: Annotated[
        str | None, typer.Option(metavar="DIR", help="Slide a window over each image, and save maps of the classes.")
    ] = None,
    scales: Annotated[str, typer.Option(metavar="N,...", help="For --locate: windows of 1/N of the side.")] = "1,2,3",
    overwrite: Overwrite = False,
    trust_code: Trust = False,
    as_json: Json = False,
) -> None:
    """Label images."""
    predictions: Sequence[Mapping[str, Any]]
    if locate is None:
        predictions = imgcls.predict(model, paths, top, context.obj, unknown, trust_code, threshold, coverage)
    elif threshold is None and coverage is None:
        numbers = _numbers(scales)
        predictions = imgcls.locate(model, paths, locate, numbers, top, unknown, context.obj, trust_code, overwrite)
    else:
        raise UserError("--locate ranks the labels by their best window, so it takes no --threshold and no --coverage.")
    for prediction in predictions:
        print(json.dumps(prediction) if as_json else printing.prediction(prediction))


@app.command(epilog=OVERRIDES.format("data.skip_unreadable=true"))
def embed(
    context: typer.Context,
    model: Model,
    data: NeededData,
    out: Annotated[str, typer.Option(metavar="FILE.npz", help="Where to save them.")],
    split: Annotated[str | None, typer.Option(metavar="NAME", help="By default, all of the source.")] = None,
    overwrite: Overwrite = False,
    trust_code: Trust = False,
    as_json: Json = False,
) -> None:
    """Save the features of images, with their ids and labels."""
    count, width = imgcls.embed(model, data, out, split, context.obj, trust_code, overwrite)["features"].shape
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
    trust_code: Trust = False,
    as_json: Json = False,
) -> None:
    """Score a model's features on classes that it learns from a few examples."""
    result = imgcls.few_shot(model, data, shots, ways, draws, seed, context.obj, trust_code=trust_code)
    print(json.dumps(result) if as_json else printing.few_shot(result))


@app.command(epilog=OVERRIDES.format("data.caption_column=plot"))
def neighbors(
    context: typer.Context,
    model: Model,
    paths: Annotated[list[str] | None, typer.Argument(metavar="PATH...", help="Image files, or folders.")] = None,
    data: Data = None,
    text: Annotated[str | None, typer.Option(metavar="WORDS", help="Search the captions, in place of paths.")] = None,
    top: Annotated[int, typer.Option(metavar="K", min=1, help="How many examples to list.")] = 5,
    out: Annotated[str | None, typer.Option(metavar="FILE.png", help="Save a contact sheet.")] = None,
    split: Annotated[str | None, typer.Option(metavar="NAME", help="By default, all of the source.")] = None,
    overwrite: Overwrite = False,
    trust_code: Trust = False,
    as_json: Json = False,
) -> None:
    """List the examples of a source that are nearest to images, or to words."""
    results = imgcls.neighbors(model, paths or None, data, text, top, out, split, context.obj, trust_code, overwrite)
    for result in results:
        print(json.dumps(result) if as_json else printing.neighbours(result))


@app.command()
def export(
    context: typer.Context,
    model: Model,
    out: Annotated[str, typer.Option(metavar="PATH", help="A new folder.")],
    overwrite: Overwrite = False,
    trust_code: Trust = False,
    as_json: Json = False,
) -> None:
    """Save a model as safetensors, JSON and StableHLO."""
    written = imgcls.export(model, out, context.obj, trust_code, overwrite)
    line = f"Saved {', '.join(written['files'])} in {out}.{printing.positive_class(written)}"
    print(json.dumps(written) if as_json else printing.text(line))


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
    copies: Annotated[
        str | None, typer.Option(metavar="FILE.png", help="Save a picture of some groups of near-copies.")
    ] = None,
    overwrite: Overwrite = False,
    as_json: Json = False,
) -> None:
    """Describe a source, and look for faults in it."""
    findings = imgcls.inspect(source, samples, config, context.obj, copies, overwrite)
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


def _numbers(text: str) -> list[float]:
    try:
        return [float(each) for each in text.split(",")]
    except ValueError:
        raise typer.BadParameter(f"{text!r} is no list of numbers, such as 1,2,3.") from None
