"""From the checks' results to a verdict and the few things that a user must know, in plain words."""

from collections.abc import Iterator, Mapping
from typing import Any, Literal, NamedTuple

from imgcls.runtime.errors import listing

Results = dict[str, Any]
Status = Literal["warning", "unjudged", "fine"]

LEAST_GAP = 0.05  # between shares, that is worth a warning
LEAST_FLATTERY = 0.01  # of the score, for a warning about images that only look like training images
MOST_ECE = 0.05
MOST_DROP = 0.05  # under a corruption at its mildest, beyond doubt
MOST_FLAGGED = 0.01
MOST_DISAGREEMENT = 0.05  # with labels that are not flagged; more may hide mistakes that follow a pattern
LEAST_AREA = 0.9
LEAST_IMAGES = 50
LEAST_CLASS = 10  # images, to judge a class by

# Commands, which `findings` fills in. A word in capitals is for the user to replace.
REPORT = "imgcls report {model}{data} --out report.html"
ON_NEW_IMAGES = "imgcls report {model} --data NEW_IMAGES --out report.html"
FINETUNE = "imgcls train finetune --data {source} --workdir NEW_RUN{keys}"
PROBE = "imgcls train probe --data {source} --workdir NEW_RUN{keys}"
FIND_COPIES = "imgcls inspect {source} --copies copies.png{keys}"


class Finding(NamedTuple):
    check: str  # the key of its evidence in the results
    status: Status
    text: str
    advice: str | None = None
    command: str | None = None
    grave: str | None = None  # why it alone is a reason not to trust the model


def conclusions(results: Results, names: Mapping[str, str]) -> Results:
    """The `verdict` and the `findings`: the score, the warnings, gravest first, what is unjudged, and what is fine.

    `names` has what a command says for `model` and `source`, as `data` the option that the report was given,
    and as `keys` those that read the source as the model did.
    """
    kinds = [_size, _leaks, _shortcuts, _positive, _labels, _shift, _groups, _classes, _calibration, _fragility]
    found = [_score(results), *(each for kind in (*kinds, _novelty, _sources, _texture) for each in kind(results))]
    if results["count"] < LEAST_IMAGES:  # then a check that finds nothing has shown nothing
        for number, each in enumerate(found):
            if each.status == "fine" and each.check not in ("labels", "near_duplicates"):
                found[number] = each._replace(status="unjudged")
    found[1:] = sorted(found[1:], key=lambda each: ("warning", "unjudged", "fine").index(each.status))
    listed = [
        {"check": each.check, "warning": each.status == "warning", "status": each.status, "text": each.text}
        | {"advice": each.advice, "command": each.command and each.command.format_map(names)}
        for each in found
    ]
    return {"verdict": _verdict(results, found), "findings": listed}


def mark_name(results: Results) -> str:
    return "F1 an image" if results["task"] == "multilabel" else "accuracy"


def _verdict(results: Results, found: list[Finding]) -> dict[str, str]:
    warnings, unjudged = (sum(each.status == status for each in found) for status in ("warning", "unjudged"))
    rest = f" {unjudged:,} of the checks could not be judged." * bool(unjudged)
    if reasons := list(dict.fromkeys(each.grave for each in found if each.grave)):
        return {"status": "warning", "text": f"Not yet: {', and '.join(reasons)}."}
    if results["count"] < LEAST_IMAGES:
        return {"status": "unjudged", "text": f"It is too early to say: only {results['count']:,} images were scored."}
    if _may_have_learnt_them(results):
        text = "It cannot be said: the model may have been trained on these very images."
        return {"status": "unjudged", "text": text}
    if warnings:
        needs = "One warning needs" if warnings == 1 else f"{warnings:,} warnings need"
        return {"status": "warning", "text": f"Only with care. {needs} your attention.{rest}"}
    return {"status": "fine", "text": f"Yes, on images like these: no check found a fault.{rest}"}


def _headline(results: Results, quality: Results) -> tuple[str, Results]:
    name, words = ("map", "mean average precision") if "map" in quality["intervals"] else ("top1", "accuracy")
    return words, quality["intervals"].get(name) or results["mark"]


def _is_leak(results: Results) -> bool:
    """Look-alikes that do not raise the score are none."""
    leak, pairs = results["leak"], results["near_duplicates"]
    if results["trained_on"] or (pairs and pairs["count"]) or (leak and not leak["rest"]):
        return True
    if not leak:
        return False
    whole, rest = (_headline(results, each)[1]["value"] for each in (results["quality"], leak["rest"]))
    return whole - rest > LEAST_FLATTERY or leak["count"] > results["count"] / 4


def _score(results: Results) -> Finding:
    leak, (words, whole) = results["leak"] if _is_leak(results) else None, _headline(results, results["quality"])
    if results["split"] == "train" or (leak and not leak["rest"]):
        text = f"Its {words} of {whole['value']:.1%} means little: all {results['count']:,} images are training images"
        advice, grave = "Score it on images that it has never seen.", "it was scored on what it was trained on"
        return Finding("quality", "warning", f"{text}, or copies of them.", advice, ON_NEW_IMAGES, grave)
    score, images = (whole, f"{results['count']:,} images")
    if leak:
        score, images = _headline(results, leak["rest"])[1], f"the {leak['rest']['count']:,} images that are no copies,"
    guess = "commonest labels" if results["task"] == "multilabel" else "commonest class"
    text = (
        f"On {images} its {words} is {score['value']:.1%}, and with 95% confidence between {score['low']:.1%} and "
        f"{score['high']:.1%}. Always guessing the {guess} gives {score['trivial']:.1%}."
    )
    if leak:
        text += f" With the {leak['count']:,} copies of training images, it seems to be {whole['value']:.1%}."
    if score["low"] <= score["trivial"]:
        advice, grave = "Try a stronger model, or more images.", "it has not been shown to do better than guessing"
        return Finding("quality", "warning", text, advice, FINETUNE, grave)
    if leak:
        return Finding("quality", "warning", text, "Quote the figure without the copies.")
    return Finding("quality", "unjudged" if _may_have_learnt_them(results) else "fine", text)


def _may_have_learnt_them(results: Results) -> bool:
    """As an export from before 0.5.0 may have, or a model that began as one. A source's test split counts as new."""
    return not results["leaks_sought"] and results["kind"] != "published" and results["split"] != "test"


def _size(results: Results) -> Iterator[Finding]:
    if not results["finished"]:
        advice, grave = "The command that began its training finishes it.", "its training has not finished"
        yield Finding("quality", "warning", "These are the weights saved so far, uncalibrated.", advice, None, grave)
    if results["count"] < LEAST_IMAGES:
        text = f"With under {LEAST_IMAGES} images to score, the checks here can miss even grave faults."
        yield Finding("quality", "warning", text, "Score it on more images.", ON_NEW_IMAGES)
    if results["validated_on"] > results["count"] / 2:
        text = "These validation images chose its weights and its calibration, so new ones would score a little worse."
        yield Finding("quality", "warning", text, "Score it on images that chose nothing.", ON_NEW_IMAGES)


def _leaks(results: Results) -> Iterator[Finding]:
    count, total = results["leak"]["count"] if results["leak"] else 0, results["count"]
    where = "the source's train split" if results["trained_on"] is None else "the training data"
    if count and _is_leak(results):
        text = f"{count:,} of the {total:,} scored images are in {where} too, or have a near-copy or their group there."
        advice = "Move them out of the held-out images. This command finds those that lie in one source:"
        grave = "its score is flattered by copies of training images" if count > total / 10 else None
        yield Finding("near_duplicates", "warning", text, advice, FIND_COPIES, grave)
    elif count:
        text = f"{count:,} of the scored images look much like training images, and the score holds without them."
        yield Finding("near_duplicates", "fine", text)
    elif results["split"] != "train" and results["leaks_sought"] == "near-copies":
        yield Finding("near_duplicates", "fine", f"No scored image was found to have a copy in {where}.")
    elif results["split"] != "train":
        text = "This model does not say all that it was trained on. If that includes these images, they flatter it."
        if results["leaks_sought"]:
            text = "No scored image is a training image byte for byte. Only its run could find resized copies."
        yield Finding("near_duplicates", "unjudged", text, "Score it on images that are new.", ON_NEW_IMAGES)


def _shortcuts(results: Results) -> Iterator[Finding]:
    found, grave = results["regions"], "it relies on something other than the subject"
    border, centre, clean = (found[name]["value"] for name in ("centre_hidden", "border_hidden", "clean"))
    gain, most = clean - found["trivial"], found["follows_corners_most"]
    apart = found["border_hidden"]["high"] < found["centre_hidden"]["low"]
    if found["clean"]["low"] <= found["trivial"]:
        yield Finding("regions", "unjudged", "It is too near to guessing for a test of what it looks at.")
    elif most and (found["follows_corners"]["low"] > 0.2 or most["low"] > 0.3):
        text = f"When an image is given the corners of a “{most['class']}”, the answer follows them {most['value']:.0%}"
        text = f"It relies on the corners, perhaps on a stamp there. {text} of the time."
        yield Finding("regions", "warning", text, "Crop any stamp or caption off, and train again.", FINETUNE, grave)
    elif apart and border > clean - gain / 4 and centre < clean - gain / 2:
        text = f"it scores {border:.0%} with the centre hidden, and {centre:.0%} with the border hidden"
        advice = "Unless the subject lies at the edge, add images of each class before other backgrounds."
        yield Finding("regions", "warning", f"It relies on the border or the background: {text}.", advice)
    else:
        text = "There is no sign that it relies on the corners or the border."
        yield Finding("regions", "fine" if found["clean"]["count"] >= LEAST_IMAGES else "unjudged", text)


def _texture(results: Results) -> Iterator[Finding]:
    if (bias := results["shape_bias"]) and bias["high"] < 0.5:
        text = f"It goes by texture: against it, shape decides only {bias['value']:.0%} of cases."
        advice = "If shape should decide, add images of each shape in other textures."
        yield Finding("shape_bias", "warning", text, advice)


def _positive(results: Results) -> Iterator[Finding]:
    quality = results["quality"]
    if not (name := quality.get("positive_class")):
        return
    (_, false_alarms), (missed, hits) = quality["confusion"]
    counts = f"It finds {hits:,} of {hits + missed:,}, with {false_alarms:,} false alarms."
    text = f"The positive class is “{name}”. {counts}"
    if missed > hits:
        advice = "A lower threshold finds more, with more false alarms. To have one fitted:"
        command = f"{FINETUNE} --config.eval.min_recall=0.9"
        yield Finding("quality", "warning", text, advice, command, f"it misses most images of “{name}”")
    elif hits + missed < LEAST_CLASS:
        advice = f"That is too few to judge by. Score more of “{name}”."
        yield Finding("quality", "unjudged", text, advice, ON_NEW_IMAGES)
    else:
        yield Finding("quality", "fine", text)


def _labels(results: Results) -> Iterator[Finding]:
    kinds = {"train": "training", "validation": "validation", "scored": "scored"}
    judged = {kinds[name]: each for name in kinds if (each := results["labels"][name]) and not each["too_weak"]}
    if judged:
        count, flagged = (sum(each[key] for each in judged.values()) for key in ("count", "flagged"))
        sample = "a sample of " * any(each["count"] < each.get("available", 0) for each in judged.values())
        some = {0: "none looks", 1: "one looks"}.get(flagged, f"{flagged:,} look")
        text = f"Of {sample}{count:,} labels of the {_joined(list(judged))} images, {some} wrong."
        if any(each["flagged"] > max(MOST_FLAGGED * each["count"], 2) for each in judged.values()):
            advice = "Go through them, mend those that are, and train again. The list is below, or as a file:"
            yield Finding("labels", "warning", text, advice, f"{REPORT} --csv suspects.csv")
        elif (doubts := max(each["disagreement"] for each in judged.values()) - flagged / count) > MOST_DISAGREEMENT:
            text += f" But its judge disagrees with {doubts:.0%} more, and cannot tell who is right."
            yield Finding("labels", "unjudged", text, "Go through the most suspect:", f"{REPORT} --csv suspects.csv")
        elif unjudged := sum(each["unjudged"] for each in judged.values()):
            yield Finding("labels", "unjudged", f"{text} But {unjudged:,} are of classes that it knows too little.")
        else:
            yield Finding("labels", "fine", text)
    wanted = [name for name in kinds if name != "validation" or results["labels"][name]]
    if rest := [kinds[name] for name in wanted if kinds[name] not in judged]:
        is_weak = any(each and each["too_weak"] for each in results["labels"].values())
        why = ": either many are wrong, or the model is too weak to tell" * is_weak
        advice = "A probe of published weights is a good judge. Train one, and report on it:"
        yield Finding("labels", "unjudged", f"The {_joined(rest)} labels could not be judged{why}.", advice, PROBE)


def _joined(words: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(words[:-1]), words[-1]]))


def _shift(results: Results) -> Iterator[Finding]:
    if not (found := results["shift"]):
        text = "It was not tried on images from another camera, place or time."
        yield Finding("shift", "unjudged", text, None, f"{REPORT} --other OTHER_IMAGES")
        return
    first, second, lacking = found["first"], found["second"], found["unmatched_classes"]
    falls = second["high"] < first["low"] and found["drop"] > LEAST_GAP
    text = f"On the second data set its {mark_name(results)} {'falls to' if falls else 'is'} {second['value']:.1%}"
    text += f", against {first['value']:.1%} for the same classes here."
    text += f" Left out, as the model has no class of that name: {listing(lacking, 3)}." if lacking else ""
    if falls:
        yield Finding("shift", "warning", text, "Add images like those to the data, and train again.", FINETUNE)
    else:
        is_unsure = found["drop"] > LEAST_GAP or second["count"] < LEAST_IMAGES
        yield Finding("shift", "unjudged" if is_unsure else "fine", text)


def _groups(results: Results) -> Iterator[Finding]:
    groups = [(column["column"], group) for column in results["groups"] for group in column["groups"]]
    worse = [(name, group) for name, group in groups if group["is_worse"]]
    if worse := [(name, group) for name, group in worse if group["others"] - group["value"] > LEAST_GAP]:
        name, group = min(worse, key=lambda each: each[1]["high"])
        text = f"Where “{name}” is “{group['group']}”, its {mark_name(results)} is {group['value']:.1%}"
        advice = "Check the labels of those images, and add more like them to the data."
        yield Finding("groups", "warning", f"{text}, against {group['others']:.1%} elsewhere.", advice)


def _classes(results: Results) -> Iterator[Finding]:
    quality = results["quality"]
    rows = zip(quality["per_class"]["recall"], quality["per_class"]["count"], quality["class_names"], strict=True)
    most = min(0.5, results["mark"]["value"] - 0.2)
    poor = sorted(row for row in rows if row[1] and row[0] < most and row[2] != quality.get("positive_class"))
    if sure := [row for row in poor if row[1] >= LEAST_CLASS]:
        more = f", and less than half in {len(sure) - 1:,} more of the classes" if len(sure) > 1 else ""
        text = f"It finds {sure[0][0]:.0%} of the images of “{sure[0][2]}”{more}."
        advice = "Add images of the classes that lag, or give them more weight:"
        yield Finding("quality", "warning", text, advice, f"{FINETUNE} --config.train.class_weights=balanced")
    elif poor:
        text = f"It finds {poor[0][0] * poor[0][1]:.0f} of the {poor[0][1]:,} images of “{poor[0][2]}”."
        yield Finding("quality", "unjudged", text, "That is too few to judge by. Score more of them.", ON_NEW_IMAGES)


def _calibration(results: Results) -> Iterator[Finding]:
    served = results["reliability"][results["reliability"]["served"]]
    advice = "Do not quote them as chances. More validation images calibrate them better:"
    text = f"it is {served['confidence']:.0%} sure on average, and right {served['accuracy']:.0%} of the time"
    unlikely, command = served["overlooked"], f"{FINETUNE} --config.data.validation=0.2"
    if served["ece"] > max(MOST_ECE, served["ece_by_chance"]):
        gap = served["confidence"] - served["accuracy"]
        kind = "are unreliable" if abs(gap) < served["ece"] / 2 else "are too high" if gap > 0 else "are too low"
        text = f"Its probabilities {kind}, by {100 * served['ece']:.0f} points: {text}."
        yield Finding("reliability", "warning", text, advice, command)
    elif unlikely and unlikely["present"] > 2 * unlikely["expected"] + 10:
        text = f"{unlikely['present']:,.0f} are present, where it expects {unlikely['expected']:,.0f}"
        text = f"It rules labels out too surely. Of those that it gives under 5%, {text}."
        yield Finding("reliability", "warning", text, advice, command)
    elif served["ece"] > MOST_ECE or results["count"] < LEAST_IMAGES:
        yield Finding("reliability", "unjudged", f"There are too few images to judge its probabilities: {text}.")
    else:
        yield Finding("reliability", "fine", f"Its probabilities hold: {text}.")


def _fragility(results: Results) -> Iterator[Finding]:
    clean = results["robustness"]["clean"]
    mild = {name: each["levels"][0] for name, each in results["robustness"]["corruptions"].items()}
    worst_first = sorted(mild, key=lambda name: mild[name]["value"])
    if hurt := [name for name in worst_first if mild[name]["least_drop"] > MOST_DROP]:
        falls = ", ".join(f"{mild[name]['value']:.0%} under {name}" for name in hurt[:3])
        text = f"Slight changes hurt it: from {clean['value']:.0%} it falls to {falls}."
        advice = "If its images will vary so, train with stronger augmentation:"
        yield Finding("robustness", "warning", text, advice, f"{FINETUNE} --config.augment.randaugment=2,10")
        return
    worst = worst_first[0]
    text = f"under the worst, {worst}, it goes from {clean['value']:.0%} to {mild[worst]['value']:.0%}"
    is_tested = clean["count"] >= LEAST_IMAGES and clean["low"] > results["regions"]["trivial"]
    if is_tested and clean["value"] - mild[worst]["value"] <= MOST_DROP:
        yield Finding("robustness", "fine", f"Slight changes do not hurt it much: {text}.")
    else:
        text = f"{clean['count']:,} images do not show whether slight changes hurt it: {text}."
        yield Finding("robustness", "unjudged", text)


def _novelty(results: Results) -> Iterator[Finding]:
    if not (found := results["novelty"]):
        text = "It was not tried on images that belong to none of its classes."
        yield Finding("novelty", "unjudged", text, None, f"{REPORT} --unknown OTHER_THINGS")
        return
    area, rejected = found["roc_auc"][found["used"]], found["rejected"]
    text = f"It {'tells' if area >= LEAST_AREA else 'does not reliably tell'} unknown images from known"
    if rejected:
        text += f": predict --unknown 0.05 rejects {rejected['unknown']['value']:.0%} of them"
    advice = None if area >= LEAST_AREA else "Add such images to the data as a class of their own, and train again."
    yield Finding("novelty", "warning" if advice else "fine", f"{text}.", advice, advice and FINETUNE)


def _sources(results: Results) -> Iterator[Finding]:
    for name, words in {"train": "the training images", "other": "those of the second data set"}.items():
        if (found := results["sources"][name]) and found["low"] > 0.5 + LEAST_GAP:
            text = f"The scored images differ from {words}: a simple classifier tells them apart {found['value']:.0%}"
            advice = "Go by the score on the images that are most like those that it will be used on."
            yield Finding("sources", "warning", f"{text} of the time, where chance gives 50%.", advice)
