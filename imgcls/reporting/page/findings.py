"""From the checks' results to the few things that a user must know, in plain words."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from imgcls.errors import listing

Results = dict[str, Any]

LEAST_GAP = 0.05  # between shares, that is worth a warning
MOST_ECE = 0.05
MOST_DROP = 0.05  # under a corruption at its mildest, beyond doubt
MOST_FLAGGED = 0.01
LEAST_AREA = 0.9
LEAST_IMAGES = 50
LEAST_CLASS = 10  # images, to judge a class by


class Finding(NamedTuple):
    check: str  # the key of its evidence in the results
    warning: bool
    text: str


def findings(results: Results) -> list[dict[str, Any]]:
    """The score first, then the warnings, gravest first, and then what is in order."""
    kinds = [_size, _leaks, _shortcuts, _labels, _shift, _groups, _classes, _calibration, _fragility]
    kinds += [_novelty, _sources, _texture]
    found = sorted((finding for kind in kinds for finding in kind(results)), key=lambda finding: not finding.warning)
    return [finding._asdict() for finding in (_score(results), *found)]


def mark_name(results: Results) -> str:
    return "F1 an image" if results["task"] == "multilabel" else "accuracy"


def _score(results: Results) -> Finding:
    name, words = (
        ("map", "mean average precision") if "map" in results["quality"]["intervals"] else ("top1", "accuracy")
    )
    score = results["quality"]["intervals"].get(name) or results["mark"]
    useless = score["low"] <= score["trivial"]
    return Finding(
        "quality",
        useless,
        f"On {results['count']:,} images its {words} is {score['value']:.1%}, and with 95% confidence between "
        f"{score['low']:.1%} and {score['high']:.1%}. Ignoring the image gives {score['trivial']:.1%}"
        + (", so it has not been shown to do better." if useless else "."),
    )


def _size(results: Results) -> Iterator[Finding]:
    if results["count"] < LEAST_IMAGES:
        text = f"With under {LEAST_IMAGES} images to score, the checks here can miss even grave faults."
        yield Finding("quality", True, text)


def _leaks(results: Results) -> Iterator[Finding]:
    found, total = results["near_duplicates"], results["count"]
    where = "the training data" if results["kind"] == "run" else "the source's train split"
    if count := max(found["count"] if found else 0, results["trained_on"] or 0):
        effect = "That flatters" if results["kind"] == "run" else "If the model was trained on it, that flatters"
        text = f"{count:,} of the scored images {'is' if count == 1 else 'are'} in {where} too, perhaps resized."
        yield Finding(
            "near_duplicates", True, f"{text} {effect} the score, by at most {100 * count / total:.1f} points."
        )
    elif found:
        yield Finding("near_duplicates", False, f"No scored image was found to have a copy in {where}.")
    if results["kind"] == "export" and results["split"] in ("all", "train"):
        text = "An export does not say what it was trained on. If it was these images, all figures here flatter it."
        yield Finding("near_duplicates", True, text)
    if results["validated_on"] > total / 2:
        text = "These validation images chose its weights and its calibration, so new ones would score a little worse."
        yield Finding("quality", True, text)


def _shortcuts(results: Results) -> Iterator[Finding]:
    found = results["regions"]
    if found["clean"]["low"] <= found["trivial"]:
        return
    border, centre, clean = (found[name]["value"] for name in ("centre_hidden", "border_hidden", "clean"))
    gain, most = clean - found["trivial"], found["follows_corners_most"]
    apart = found["border_hidden"]["high"] < found["centre_hidden"]["low"]
    if most and (found["follows_corners"]["low"] > 0.2 or most["low"] > 0.3):
        text = f"When an image is given the corners of a “{most['class']}”, the answer follows them {most['value']:.0%}"
        yield Finding("regions", True, f"It relies on the corners, perhaps on a stamp there. {text} of the time.")
    elif apart and border > clean - gain / 4 and centre < clean - gain / 2:
        text = f"it scores {border:.0%} with the centre hidden, and {centre:.0%} with the border hidden"
        yield Finding("regions", True, f"It relies on the border or the background: {text}.")
    else:
        yield Finding("regions", False, "There is no sign that it relies on the corners or the border.")


def _texture(results: Results) -> Iterator[Finding]:
    if (bias := results["shape_bias"]) and bias["high"] < 0.5:
        text = f"It goes by texture: against it, shape decides only {bias['value']:.0%} of cases."
        yield Finding("shape_bias", True, text)


def _labels(results: Results) -> Iterator[Finding]:
    judged = {"scored": results["labels"]["scored"], "training": results["labels"]["train"]}
    for kind, found in ((kind, found) for kind, found in judged.items() if found):
        if found["too_weak"]:
            text = f"The {kind} labels could not be judged: either many are wrong, or the model is too weak to tell."
            yield Finding("labels", True, text)
            continue
        sample = "a sample of " if found["count"] < found.get("available", 0) else ""
        some = {0: "none is clearly", 1: "one looks"}.get(found["flagged"], f"{found['flagged']:,} look")
        many = found["flagged"] > max(MOST_FLAGGED * found["count"], 2)
        advice = " Go through them: the model may be the one that errs." if many else ""
        yield Finding("labels", many, f"Of {sample}{found['count']:,} {kind} labels, {some} wrong.{advice}")


def _shift(results: Results) -> Iterator[Finding]:
    if found := results["shift"]:
        first, second = found["first"], found["second"]
        falls = second["high"] < first["low"] and found["drop"] > LEAST_GAP
        text = f"On the second data set its {mark_name(results)} {'falls to' if falls else 'is'} {second['value']:.1%}"
        lacking = found["unmatched_classes"]
        rest = f" Left out, as the model has no class of that name: {listing(lacking, 3)}." if lacking else ""
        yield Finding("shift", falls, f"{text}, against {first['value']:.1%} for the same classes here.{rest}")


def _groups(results: Results) -> Iterator[Finding]:
    worse = [
        (column["column"], group) for column in results["groups"] for group in column["groups"] if group["is_worse"]
    ]
    if worse := [(name, group) for name, group in worse if group["others"] - group["value"] > LEAST_GAP]:
        name, group = min(worse, key=lambda each: each[1]["high"])
        text = f"Where “{name}” is “{group['group']}”, its {mark_name(results)} is {group['value']:.1%}"
        yield Finding("groups", True, f"{text}, against {group['others']:.1%} elsewhere.")


def _classes(results: Results) -> Iterator[Finding]:
    quality = results["quality"]
    rows = zip(quality["per_class"]["recall"], quality["per_class"]["count"], quality["class_names"], strict=True)
    if poor := sorted(
        row for row in rows if row[1] >= LEAST_CLASS and row[0] < min(0.5, results["mark"]["value"] - 0.2)
    ):
        more = f", and less than half in {len(poor) - 1:,} more of the classes" if len(poor) > 1 else ""
        yield Finding("quality", True, f"It finds {poor[0][0]:.0%} of the images of “{poor[0][2]}”{more}.")


def _calibration(results: Results) -> Iterator[Finding]:
    found = results["reliability"]
    served = found[found["served"]]
    text = f"it is {served['confidence']:.0%} sure on average, and right {served['accuracy']:.0%} of the time"
    unlikely = served["overlooked"]
    if served["ece"] > max(MOST_ECE, served["ece_by_chance"]):
        gap = served["confidence"] - served["accuracy"]
        kind = "are unreliable" if abs(gap) < served["ece"] / 2 else "are too high" if gap > 0 else "are too low"
        yield Finding("reliability", True, f"Its probabilities {kind}, by {100 * served['ece']:.0f} points: {text}.")
    elif unlikely and unlikely["present"] > 2 * unlikely["expected"] + 10:
        text = f"{unlikely['present']:,.0f} are present, where it expects {unlikely['expected']:,.0f}"
        yield Finding("reliability", True, f"It rules labels out too surely. Of those that it gives under 5%, {text}.")
    elif served["ece"] > MOST_ECE:
        yield Finding("reliability", False, f"There are too few images to fault its probabilities: {text}.")
    else:
        yield Finding("reliability", False, f"Its probabilities hold: {text}.")


def _fragility(results: Results) -> Iterator[Finding]:
    found = results["robustness"]
    mild = {name: each["levels"][0] for name, each in found["corruptions"].items()}
    if hurt := sorted(
        (name for name in mild if mild[name]["least_drop"] > MOST_DROP), key=lambda name: mild[name]["value"]
    ):
        falls = ", ".join(f"{mild[name]['value']:.0%} under {name}" for name in hurt[:3])
        yield Finding(
            "robustness", True, f"Slight changes hurt it: from {found['clean']['value']:.0%} it falls to {falls}."
        )
    else:
        worst = min(mild, key=lambda name: mild[name]["value"])
        text = f"under the worst, {worst}, it goes from {found['clean']['value']:.0%} to {mild[worst]['value']:.0%}"
        yield Finding("robustness", False, f"No slight change was shown to hurt it much: {text}.")


def _novelty(results: Results) -> Iterator[Finding]:
    if found := results["novelty"]:
        area = found["roc_auc"]["top_probability"]
        start = "Its probabilities tell" if area >= LEAST_AREA else "Its probabilities do not reliably tell"
        text = f"{start} unknown images from known: the ROC area is {area:.3f}."
        if rejected := found["rejected"]:
            text += f" With --unknown 0.05, predict rejects {rejected['unknown']['value']:.0%} of them."
        yield Finding("novelty", area < LEAST_AREA, text)


def _sources(results: Results) -> Iterator[Finding]:
    for name, words in {"train": "the training images", "other": "those of the second data set"}.items():
        if (found := results["sources"][name]) and found["low"] > 0.5 + LEAST_GAP:
            text = f"The scored images differ from {words}: a linear classifier tells them apart {found['value']:.0%}"
            yield Finding("sources", True, f"{text} of the time, where chance gives 50%.")
