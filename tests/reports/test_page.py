import base64
import csv
import io
import json
import os
import shutil
import tracemalloc
from xml.etree import ElementTree

import numpy as np
import pytest
from playwright.sync_api import sync_playwright

import imgcls
from imgcls.cli import main
from tests.helpers import TINY, arrays, encode, noise, picture

NAMES = {"a": "<img src=x onerror=alert(1)>", "b": "=cmd!$\\frac$ 猫 {{7*7}}", "c": "_" + "long" * 60}
QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]


@pytest.fixture(scope="module")
def page(tmp_path_factory):
    folder = tmp_path_factory.mktemp("page")
    with (folder / "list.csv").open("w", newline="", encoding="utf-8") as file:
        (writer := csv.writer(file)).writerow(["file", "label", "</table><h1>site"])
        for number in range(150):
            (folder / f'@"><b>{number}.png').write_bytes(encode(picture("abc"[number % 3])))
            writer.writerow(
                [f'@"><b>{number}.png', NAMES["abc"[(number + (number % 16 == 0)) % 3]], f"<i>{number % 2}"]
            )
    imgcls.train(TINY | {"train.steps": 40, "data.test": 0.4}, folder / "run", folder / "list.csv")
    imgcls.report(folder / "run", out=folder / "report.html", samples=20, unknown=arrays(), other=folder / "list.csv")
    return folder / "report.html"


@pytest.mark.parametrize("width", [1280, 360])
def test_it_opens_in_a_browser_alone_and_text_stays_text(page, width):
    if not (program := shutil.which("chromium")) and not os.environ.get("IMGCLS_TEST_BROWSER"):
        pytest.skip("needs chromium on the PATH")
    with sync_playwright() as driver:
        browser = driver.chromium.launch(
            executable_path=program, args=[*QUIET, "--host-resolver-rules=MAP * ~NOTFOUND"]
        )
        tab, requests, messages = browser.new_page(viewport={"width": width, "height": 800}), [], []
        tab.on("request", lambda request: requests.append(request.url))
        tab.on("console", lambda message: messages.append(message.text))
        tab.goto(page.as_uri())
        assert ([url for url in requests if not url.startswith("data:")], messages) == ([page.as_uri()], [])
        assert all(name in tab.inner_text("body") for name in [*NAMES.values(), "</table><h1>site", "<i>0"])
        screen = "[...document.querySelectorAll('p, li, tr')].filter(e => e.getBoundingClientRect().top < 800)"
        first = " ".join(tab.evaluate(f"{screen}.map(each => each.innerText)"))
        assert first.startswith(tab.inner_text(".verdict"))
        assert not any(word in first for word in ("top1", "Brier", "gnoring the image"))
        assert all(
            ".png" in caption
            for caption in tab.locator(".pictures figure:has(img[alt$=png]) figcaption").all_inner_texts()
        )
        assert tab.locator("script, i, img[onerror]").count() == 0
        assert (
            tab.evaluate("[...document.images].filter(image => image.naturalWidth).length")
            == tab.locator("img").count()
            > 30
        )
        assert tab.evaluate("document.documentElement.scrollWidth") <= width
        assert tab.evaluate("[...document.querySelectorAll('.findings a')].every(a => document.querySelector(a.hash))")
        uris = tab.evaluate("[...document.querySelectorAll('img, a[download]')].map(each => each.src || each.href)")
    *charts, sheet = (base64.b64decode(uri.partition(",")[2]) for uri in uris if not uri.startswith("data:image/png"))
    assert any("=cmd!$\\fr" in text for chart in charts for text in ElementTree.fromstring(chart).itertext())
    cells = {cell for row in csv.reader(io.StringIO(sheet.decode("utf-8-sig"))) for cell in row}
    assert f"'{NAMES['b']}" in cells
    assert not any(cell.startswith(("=", "@")) for cell in cells)
    assert str(page.parent) not in page.read_text()


@pytest.mark.slow
def test_many_classes_take_little_more_memory_than_their_scores(tmp_path):
    """Row 50."""
    labels = np.arange(6000)
    data = {
        "x_train": noise(6000, 2, 2, 3),
        "y_train": labels,
        "x_test": noise(6000, 2, 2, 3, seed=1),
        "y_test": labels,
    }
    imgcls.train(TINY | {"data.image_size": 4, "data.validation": 0}, tmp_path, data)
    tracemalloc.start()
    try:
        imgcls.report(tmp_path, data, training_samples=300)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 3.2 * (6000 * 6000 * 4)  # the scores of the model and of the judge of labels, and some room


def test_a_thousand_classes_stay_small(tmp_path):
    data = {
        "x_train": noise(2000, 8, 8, 3),
        "y_train": np.arange(2000) % 1000,
        "x_test": noise(1000, 8, 8, 3, seed=1),
        "y_test": np.arange(1000),
    }
    imgcls.train(TINY | {"data.validation": 0}, tmp_path / "run", data)
    imgcls.report(tmp_path / "run", data, tmp_path / "report.html", samples=10)
    assert (tmp_path / "report.html").stat().st_size < 1_000_000


@pytest.mark.parametrize(
    ("config", "data"),
    [
        (TINY, (noise(200, 8, 8, 3), noise(200, 4) > 150)),
        (TINY | {"task": "binary"}, arrays(200, 2)),
        ({"model.name": "knn", "data.image_size": (4, 6), "data.channels": 1}, arrays(400)),
        ({"model.name": "hog", "data.image_size": 16, "data.test": 0.04}, arrays(24)),
    ],
)
def test_any_task_and_model_gives_json_and_a_page(tmp_path, capsys, config, data):
    np.savez(source := tmp_path / "data.npz", images=data[0], labels=data[1].astype(int))
    imgcls.train(config, tmp_path / "run", source)
    imgcls.export(tmp_path / "run", tmp_path / "export")
    for model in ("run", "export"):
        with pytest.raises(SystemExit, match="0"):
            main(
                [
                    "report",
                    str(tmp_path / model),
                    f"--out={tmp_path}/a.html",
                    "--samples=9",
                    "--json",
                    f"--other={source}",
                    f"--unknown={source}",
                    *[f"--data={source}"] * (model == "export"),
                ]
            )
        results = json.loads(capsys.readouterr().out, parse_constant=pytest.fail)
        assert results["robustness"]["clean"]["count"] == min(9, results["count"])
        assert any("under 50 images" in each["text"] for each in results["findings"]) == (results["count"] < 50)
        assert all(each["advice"] for each in results["findings"] if each["warning"])
        passed = {each["check"] for each in results["findings"] if each["status"] == "fine"}
        assert results["count"] >= 50 or passed <= {"labels", "near_duplicates"}
        assert results["findings"][0]["text"] in (tmp_path / "a.html").read_text()


def test_a_manifest_is_not_overwritten(page):
    with pytest.raises(imgcls.UserError, match="would replace the input"):
        imgcls.report(page.with_name("run"), csv=page.with_name("list.csv"))
