"""Each data set in the table of docs/data.md, in its published layout, with generated images."""

import itertools
import re
from pathlib import Path

import pytest

from imgcls.config import resolve
from imgcls.fitting.trainable import ordered_classes, refuse_unsound_splits
from tests.helpers import read
from tests.layouts import as_options, build, contents, suggested

WORDNET = ("n01440764", "n01443537")


def labelled(pattern, classes, numbers=range(4)):
    """From path to class. `{n}` differs for every image."""
    pairs = itertools.product(numbers, enumerate(classes))
    return {pattern.format(name=name, n=10 * number + place): name for number, (place, name) in pairs}


def stem(path):
    return Path(path).stem


def tiny_imagenet(root):
    train = labelled("train/{name}/images/{name}_{n}.JPEG", WORDNET)
    validation = labelled("val/images/val_{n}.JPEG", WORDNET)
    texts = {f"train/{name}/{name}_boxes.txt": [f"{name}_0.JPEG\t0\t10\t63\t58"] for name in WORDNET}
    texts["val/val_annotations.txt"] = [
        f"{stem(path)}.JPEG\t{name}\t0\t32\t44\t62" for path, name in validation.items()
    ]
    texts |= {"wnids.txt": list(WORDNET), "words.txt": [f"{name}\ta fish, Tinca" for name in WORDNET]}
    build(root, [*train, *validation, "test/images/test_0.JPEG"], texts)
    return {"train": train, "validation": validation}


def imagenet(root):
    train = labelled("ILSVRC/Data/CLS-LOC/train/{name}/{name}_{n}.JPEG", WORDNET)
    validation = labelled("ILSVRC/Data/CLS-LOC/val/ILSVRC2012_val_{n:08}.JPEG", WORDNET)

    def solution(pairs):
        rows = [f"{stem(path)}," + f"{name} {n} 0 20 30 " * (1 + n % 2) for n, (path, name) in enumerate(pairs)]
        return ["ImageId,PredictionString", *rows]

    texts = {
        "LOC_train_solution.csv": solution(list(train.items())[:3]),
        "LOC_val_solution.csv": solution(validation.items()),
        "LOC_sample_submission.csv": solution([("ILSVRC2012_test_00000001", WORDNET[0])]),
        "LOC_synset_mapping.txt": [f"{name} tench, Tinca tinca" for name in WORDNET],
        "ILSVRC/ImageSets/CLS-LOC/val.txt": [f"{stem(path)} {n}" for n, path in enumerate(validation)],
        "ILSVRC/Annotations/CLS-LOC/val/ILSVRC2012_val_00000001.xml": "<annotation/>",
    }
    build(root, [*train, *validation, "ILSVRC/Data/CLS-LOC/test/ILSVRC2012_test_00000001.JPEG"], texts)
    return {"train": train, "validation": validation}


def pets(root):
    breeds = ("Abyssinian", "american_bulldog", "Bengal")
    train, test = (labelled("images/{name}_{n}.jpg", breeds, numbers) for numbers in ((1, 2), (3, 4)))

    def rows(pairs):
        return [f"{stem(path)} {breeds.index(name) + 1} {1 + name.islower()} 1" for path, name in pairs.items()]

    texts = {"annotations/trainval.txt": rows(train), "annotations/test.txt": rows(test)}
    texts["annotations/list.txt"] = ["#Image CLASS-ID SPECIES BREED ID", "#ID: 1:37 Class ids", *rows(train | test)]
    build(root, [*train, *test], texts, [f"annotations/trimaps/{stem(path)}.png" for path in train | test])
    return {"train": train, "test": test}


def food(root):
    train, test = (labelled("images/{name}/{n}.jpg", ("apple_pie", "waffles"), each) for each in ((1, 2), (3,)))
    texts = {f"meta/{name}.txt": [path[7:-4] for path in split] for name, split in (("train", train), ("test", test))}
    build(root, [*train, *test], texts | {"meta/classes.txt": ["apple_pie", "waffles"], "meta/train.json": "{}"})
    return {"train": train, "test": test}


def indoor_scenes(root):
    train, test = (labelled("Images/{name}/room {n}.jpg", ("bar", "gym"), each) for each in ((1, 2), (3,)))
    texts = {"TrainImages.txt": [path[7:] for path in train], "TestImages.txt": [path[7:] for path in test]}
    build(root, [*train, *test, "Images/bar/unlisted.jpg"], texts)
    return {"train": train, "test": test}


def birds(root):
    images = labelled("images/{name}/Bird_{n}.jpg", ("001.Albatross", "002.Auklet"), range(5))
    rows = list(enumerate(images, start=1))
    texts = {
        "images.txt": [f"{n} {path[7:]}" for n, path in rows],
        "image_class_labels.txt": [f"{n} {images[path][2]}" for n, path in rows],
        "train_test_split.txt": [f"{n} {int(n <= 6)}" for n, _ in rows],
        "bounding_boxes.txt": [f"{n} {n}.0 27.0 325.0 304.0" for n, _ in rows],
        "classes.txt": ["1 001.Albatross", "2 002.Auklet"],
    }
    build(root, images, texts)
    return {"train": dict(list(images.items())[:6]), "test": dict(list(images.items())[6:])}


def aircraft(root):
    models = ("707-320", "Cessna 172", "DC-3")
    splits = {name: labelled("data/images/{n:07}.jpg", models, [n]) for n, name in enumerate(("train", "val", "test"))}
    texts = {"data/variants.txt": list(models)}
    for name, pairs in (splits | {"trainval": splits["train"] | splits["val"]}).items():
        texts[f"data/images_{name}.txt"] = list(map(stem, pairs))
        texts[f"data/images_variant_{name}.txt"] = [f"{stem(path)} {model}" for path, model in pairs.items()]
        texts[f"data/images_family_{name}.txt"] = [f"{stem(path)} {model < 'C'}" for path, model in pairs.items()]
    build(root, itertools.chain(*splits.values()), texts)
    return {"train": splits["train"], "validation": splits["val"], "test": splits["test"]}


def dogs_and_cats(root):
    train = labelled("train/{name}.{n}.jpg", ("cat", "dog"))
    build(root, [*train, "test1/1.jpg", "test1/2.jpg"], {"sampleSubmission.csv": ["id,label", "1,0", "2,0"]})
    return {"train": train}


def steel(root):
    train = labelled("IMAGES/{name}_{n}.jpg", ("crazing", "pitted_surface", "rolled-in_scale"))
    build(root, train, {f"ANNOTATIONS/{stem(path)}.xml": "<annotation/>" for path in train})
    return {"train": train}


def tiles(root):
    train = labelled("{name}/Imgs/exp1_num_{n}.jpg", ("MT_Crack", "MT_Free"))
    build(root, [*train, "dataset.jpg"], masks=[path.replace(".jpg", ".png") for path in train])
    return {"train": train}


def traffic_signs(root):
    train = labelled("Final_Training/Images/{name}/00000_{n:05}.ppm", ("00000", "00001"))
    rows = ["Filename;Width;ClassId", "00000_00000.ppm;29;0"]
    build(root, train, {f"Final_Training/Images/{name}/GT-{name}.csv": rows for name in train.values()})
    return {"train": train}


def flowers(root):
    train = labelled("{name}/{n}_m.jpg", ("daisy", "roses"))
    build(root, train, {"LICENSE.txt": [f"{path} CC-BY by Someone - https://example.org" for path in train]})
    return {"train": train}


def skin_lesions(root):
    train = labelled("HAM10000_images_part_1/ISIC_{n}.jpg", ("bkl", "nv"), (1, 2))
    train |= labelled("HAM10000_images_part_2/ISIC_{n}.jpg", ("bkl", "nv"), (3, 4))
    rows = [
        f"HAM_{n % 4},{stem(path)},{name},histo,{n % 3}0.0,male,scalp,{'vidir_modern' if n < 3 else 'rosendahl'}"
        for n, (path, name) in enumerate(train.items())
    ]
    texts = {"HAM10000_metadata.csv": ["lesion_id,image_id,dx,dx_type,age,sex,localization,dataset", *rows]}
    build(root, train, texts | {"hmnist_8_8_L.csv": ["pixel0000,pixel0001,label", "172,182,2"]})
    return {"train": train}


def satellite_tags(root):
    sets = ("clear primary", "clear primary water", "haze primary", "haze primary water", "cloudy")
    train = labelled("train-jpg/train_{n}.jpg", sets, range(2))
    rows = [f"{stem(path)},{tags}" for path, tags in train.items()]
    build(root, [*train, "test-jpg/test_0.jpg"], {"train_v2.csv": ["image_name,tags", *rows]})
    return {"train": train}


def faces(root):
    images = labelled("img_align_celeba/{n:06}.jpg", ("Bald", "Bald Young", "", "Young"))
    parts = {path: max(n // 4 - 1, 0) for n, path in enumerate(images)}
    signs = {
        path: [" 1" if each in name else "-1" for each in ("Bald", "Male", "Young")] for path, name in images.items()
    }
    texts = {
        "Anno/list_attr_celeba.txt": ["16", "Bald Male Young ", *(f"{p[17:]} {' '.join(signs[p])}" for p in images)],
        "Anno/identity_CelebA.txt": [f"{path[17:]} {n // 2}" for n, path in enumerate(images)],
        "Anno/list_bbox_celeba.txt": [
            "16",
            "image_id x_1 y_1 width height",
            *(f"{p[17:]}  95  71 226 313" for p in images),
        ],
        "Eval/list_eval_partition.txt": [f"{path[17:]} {part}" for path, part in parts.items()],
    }
    build(root, images, texts)
    splits = enumerate(("train", "validation", "test"))
    return {name: {path: images[path] for path in images if parts[path] == n} for n, name in splits}


def chest_x_rays(root):
    findings = ("Edema", "Edema Mass", "Mass")
    train, test = (labelled(f"images_00{n}/images/{{n:08}}_000.png", findings, (n, n + 2)) for n in (1, 2))
    rows = [
        f"{stem(p)}.png,{name.replace(' ', '|')},{n},{n // 2},M" for n, (p, name) in enumerate((train | test).items())
    ]
    texts = {
        "Data_Entry_2017.csv": ["Image Index,Finding Labels,Follow-up #,Patient ID,Patient Gender", *rows],
        "BBox_List_2017.csv": [
            "Image Index,Finding Label,Bbox [x,y,w,h],,,",
            f"{rows[0][:16]},Mass,2.5,5.1,8.6,7.9,,,",
        ],
        "train_val_list.txt": [Path(path).name for path in train],
        "test_list.txt": [Path(path).name for path in test],
    }
    build(root, [*train, *test], texts)
    return {"train": train, "test": test}


LAYOUTS = {
    "Tiny ImageNet": tiny_imagenet,
    "ImageNet, from Kaggle": imagenet,
    "Oxford-IIIT Pets": pets,
    "Food-101": food,
    "MIT Indoor Scenes": indoor_scenes,
    "CUB-200-2011": birds,
    "FGVC Aircraft": aircraft,
    "Dogs vs. Cats": dogs_and_cats,
    "NEU steel surfaces": steel,
    "Magnetic tiles": tiles,
    "GTSRB traffic signs": traffic_signs,
    "Flower photos": flowers,
    "HAM10000 skin lesions": skin_lesions,
    "Planet's Amazon tags": satellite_tags,
    "CelebA": faces,
    "NIH chest X-rays": chest_x_rays,
}
MANUAL = (Path(__file__).parents[3] / "docs/data.md").read_text()
COMMANDS = dict(re.findall(r"^\| (.+?) \|.*\| `imgcls inspect \S+ ?(.*)` \|$", MANUAL, re.MULTILINE))


def test_the_manual_lists_these_data_sets():
    assert COMMANDS.keys() == LAYOUTS.keys()


@pytest.mark.parametrize("name", LAYOUTS)
def test_the_manuals_command_gives_the_published_labels_and_splits(tmp_path, name):
    expected, options = LAYOUTS[name](tmp_path), COMMANDS[name]
    dataset = read(tmp_path, **as_options(options))
    assert contents(dataset) == expected
    refuse_unsound_splits(ordered_classes(dataset, resolve("knn")))
    if options:
        assert as_options(suggested(tmp_path)) == as_options(options)


@pytest.mark.parametrize(("layout", "groups"), [(skin_lesions, 4), (faces, 4), (chest_x_rays, 3)])
def test_lesions_and_people_are_groups(tmp_path, layout, groups):
    layout(tmp_path)
    assert len(set(read(tmp_path).splits["train"].groups)) == groups
