import csv
import io
import json
import os
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from scipy import stats

import imgcls
from imgcls import UserError
from imgcls.data.sources.digits import digits
from imgcls.visualize import tables
from tests.helpers import TINY, arrays

AWKWARD = "=1+1 | <b>$x_$ 50% & *a*\n\\input"
PIXELS = {"data.image_size": 8, "data.channels": 1}


@pytest.fixture(scope="module")
def swept(tmp_path_factory):
    ablations = {AWKWARD: {"optim.learning_rate": 0.0}, "nearly the same": {"optim.weight_decay": 0.00101}}
    keys = {"train.steps": 12, "train.batch_size": 64, "eval.every_steps": 4, "sweep.ablations": ablations}
    path = tmp_path_factory.mktemp("sweep")
    return path, imgcls.sweep("digits_linear", path, seeds=3, overrides=keys, test_all=True)


def test_the_interval_over_seeds_is_the_paired_t_tests(swept):
    path, result = swept
    losses = np.reshape([each["validation"]["loss"] for each in result["trials"]], (3, 3))
    first, second, _ = table = imgcls.compare(path, metric="loss")
    assert (first["validation"], first["validation_spread"]) == pytest.approx((losses[0].mean(), losses[0].std(ddof=1)))
    assert (second["low"], second["high"]) == pytest.approx(stats.ttest_rel(losses[1], losses[0]).confidence_interval())
    assert table.varied == ["optim.learning_rate", "optim.weight_decay"]
    assert (first["parameters"], first["flops"]) == (650, 2 * 640)


def test_counting_the_examples_too_only_widens_the_interval(swept):
    top1 = np.reshape([each["validation"]["top1"] for each in swept[1]["trials"]], (3, 3))
    row, plain = imgcls.compare(swept[0])[1], stats.ttest_rel(top1[1], top1[0]).confidence_interval()
    runs = [Path(each["path"], "outcomes.json") for each in swept[1]["trials"][:6]]
    right = (
        np.array([list(json.loads(path.read_text())["validation"]) for path in runs], float).reshape(2, 3, -1).mean(1)
    )
    examples = stats.ttest_rel(right[1], right[0]).confidence_interval()
    assert row["high"] - row["low"] == pytest.approx(np.hypot(plain.high - plain.low, examples.high - examples.low))


def test_the_table_fits_80_columns_and_has_the_columns_that_are_asked_for(swept):
    table = imgcls.compare(swept[0])
    assert max(map(len, table.text().splitlines())) <= 80
    assert all(word in table.text() for row in table.cells() for cell in row[1:] for word in cell.split())
    chosen = imgcls.compare(swept[0], columns="train.steps,test")
    assert chosen.cells()[0][:2] == ["train.steps", "test top1 (%)"]
    assert chosen.csv().startswith("train.steps,test,test_spread,")
    with pytest.raises(UserError, match="Did you mean 'verdict'"):
        imgcls.compare(swept[0], columns=["verdikt"])


def test_latex_compiles_and_fits_a_page(swept, tmp_path):
    if not shutil.which("pdflatex") and not os.environ.get("IMGCLS_TEST_LATEX"):
        pytest.skip("needs pdflatex and booktabs")
    table = imgcls.compare(swept[0])
    head, *rows = table.cells()
    rows += [["W" * 90 + " é猫ð“", *rows[1][1:]], ["m%" * 40, *rows[1][1:-1], "0" * 200], *rows * 30]
    body = table.latex() + tables.as_latex([head, *rows], [*table.notes, "path/" * 60])
    (tmp_path / "a.tex").write_text(
        rf"\documentclass{{article}}\usepackage{{booktabs}}\begin{{document}}{body}\end{{document}}"
    )
    log = subprocess.run(["pdflatex", "-halt-on-error", "a.tex"], cwd=tmp_path, capture_output=True, check=True).stdout
    assert (b"Overfull" in log, b"too large" in log) == (False, False)


def test_noise_and_the_testing_of_all_are_stated(swept):
    table = imgcls.compare(swept[0])
    assert [row["verdict"] for row in table] == ["baseline", "worse", "within noise"]
    assert all(row["test"] for row in table)
    assert "every variant was tested after the sweep had ended" in table.markdown()
    assert imgcls.compare(swept[0], baseline=AWKWARD)[0]["verdict"] == "better"


def test_text_stays_text(swept, tmp_path):
    table = imgcls.compare(swept[0], curves=tmp_path / "curves.png", scores=tmp_path / "scores.png")
    row = list(csv.DictReader(io.StringIO(table.csv())))[1]
    assert (row["name"], float(row["difference"]) < 0) == (f"'{AWKWARD}", True)
    assert r"| =1+1 \| &lt;b&gt;\$x\_\$ 50% &amp; \*a\*\\n\\input |" in table.markdown()
    assert r"=1+1 \textbar{} \textless{}b\textgreater{}\$x\_\$ 50\%" in table.latex()
    assert tables.as_markdown([["optim.learning_rate"]], []).startswith("| optim.learning_rate |")
    assert all(
        Image.open(io.BytesIO((tmp_path / name).read_bytes())).width > 500 for name in ("curves.png", "scores.png")
    )


def test_folds_get_the_corrected_interval(tmp_path):
    result = imgcls.sweep("knn", tmp_path / "sweep", "digits", ["model.k=1,99"], folds=4, overrides=PIXELS)
    first, second = np.reshape([each["validation"]["top1"] for each in result["trials"]], (2, 4))
    row = imgcls.compare(tmp_path / "sweep", scores=tmp_path / "k.png")[1]
    plain = stats.ttest_rel(second, first).confidence_interval()
    assert row["high"] - row["low"] == pytest.approx((plain.high - plain.low) * (1 + 4 / 3) ** 0.5)
    with pytest.raises(UserError, match="no learning curves"):
        imgcls.compare(tmp_path / "sweep", curves=tmp_path / "curves.png")


def test_seeds_that_change_nothing_do_not_make_a_small_difference_sure(tmp_path):
    imgcls.sweep("knn", tmp_path, "digits", ["model.k=1,25"], seeds=2, overrides=PIXELS | {"data.near_copies": False})
    row = imgcls.compare(tmp_path)[1]
    assert (row["difference"] != 0, row["verdict"]) == (True, "within noise")
    assert imgcls.compare(tmp_path, metric="loss")[1]["verdict"] == "noise unknown"


def test_plain_runs_are_grouped_by_seed_and_ranked_only_on_the_same_examples(tmp_path):
    for name, keys in {"a": {}, "b": {"seed": 1}, "c": {"train.steps": 2}, "d": {"data.split_seed": 1}}.items():
        imgcls.train(TINY, tmp_path / name, arrays(60), keys)
    first, second, third = table = imgcls.compare(tmp_path)
    assert (first["runs"], second["difference"] is None, third["difference"]) == (2, False, None)
    assert any("different examples" in note for note in table.notes)


def test_other_labels_are_other_examples(tmp_path):
    for name, labels in {"true": digits()["y_test"], "reversed": digits()["y_test"][::-1]}.items():
        imgcls.train("knn", tmp_path / name, digits() | {"y_test": labels}, PIXELS | {"data.validation": 0})
    assert imgcls.compare(tmp_path / "true", tmp_path / "reversed")[1]["verdict"] == "not ranked: other examples"
