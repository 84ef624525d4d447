"""report.html in a real browser, alone in a folder and offline."""

import shutil
from xml.etree import ElementTree

import pytest
from playwright.sync_api import sync_playwright
from support import run, save_vit, unavailable, write_images

AWKWARD = ['<img src=x onerror="console.error(1)">', "a&b 'c' {0}", "書法", "<script>"]


@pytest.fixture(scope="module")
def browser():
    program = shutil.which("chromium") or shutil.which("google-chrome")
    if not program:
        unavailable("install Chromium to check the report in a browser")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@pytest.fixture
def open_report(browser, tmp_path):
    context = browser.new_context(offline=True)
    page = context.new_page()
    problems, requests = [], []
    page.on("console", lambda message: problems.append(message.text))
    page.on("pageerror", lambda error: problems.append(error))
    page.on("request", lambda request: requests.append(request.url))
    copy = tmp_path / "alone/report.html"
    copy.parent.mkdir()

    def show(command, *options):
        save_vit(tmp_path / "model", AWKWARD)
        data = write_images(tmp_path / "data", dict.fromkeys(AWKWARD, 8))
        (data / AWKWARD[0] / "<b>.png").touch()
        result = run(command, tmp_path / "model", data, "--out", tmp_path / "out", *options)
        shutil.copy(tmp_path / "out/report.html", copy)
        page.goto(copy.as_uri())
        assert page.inner_text(".verdict") == result["verdict"]
        assert AWKWARD[0] + "/<b>.png" in page.inner_text("main")
        for chart in (tmp_path / "out/charts").iterdir():
            assert ElementTree.parse(chart).getroot().tag.endswith("svg")
        return page, result

    yield show
    context.close()
    assert problems == []
    assert [url for url in requests if not url.startswith(("data:", "blob:"))] == [copy.as_uri()]


def test_audit_report(open_report):
    page, result = open_report("audit", "--per-class", 9, "--sizes", "corrupted=4")
    assert page.locator(".finding h3").all_inner_texts() == [finding["text"] for finding in result["findings"]]
    assert page.locator("h2").first.inner_text() == "Findings"
    assert {
        *(
            "Accuracy by class",
            "What is taken for what",
            "Can its confidence be trusted?",
            "Accuracy on degraded images",
        ),
        *("What the degraded images look like", "How well each layer separates the classes"),
        *("Detectors of unknown inputs", "How the chosen detector tells them apart"),
    } < set(page.locator("h2").all_inner_texts())


def test_finetune_report(open_report):
    page, result = open_report("finetune", "--steps", 2, "--every", 1)
    assert page.locator("figure").count() == 8
    assert page.locator("table").first.locator("tbody tr").count() == len(result["history"])


def test_further_measures_in_the_report(open_report):
    page, _ = open_report("layers", "--measures", "all")
    assert {"logme", "dimension", "cka"} < {
        figure.get_attribute("data-name") for figure in page.locator("figure").all()
    }


def test_layers_report(open_report):
    page, result = open_report("layers")
    assert page.locator("polygon").count() == 3
    assert page.locator(".panel").count() == len(result["layers"])
    assert page.locator(".legend button").all_inner_texts() == sorted(AWKWARD)
    assert page.inner_text(".controls h3") == result["best_layer"]
    assert page.locator(".point").count() == 32
    assert "data:image/jpeg" in page.locator(".point").first.evaluate("p => getComputedStyle(p).backgroundImage")
    assert result["run"]["preprocessing"] in page.inner_text("dl")

    page.locator("input[type=range]").fill("0")
    assert page.inner_text(".controls h3") == "layer.0"
    assert set(page.locator(".point").evaluate_all("points => points.map(p => p.style.left)")) == {"50%"}
    with page.expect_download() as download:
        page.locator("figure[data-name=knn] .save").click()
    assert download.value.suggested_filename == "knn.svg"
    assert "kNN index" in "".join(ElementTree.parse(download.value.path()).getroot().itertext())

    page.set_viewport_size({"width": 390, "height": 800})
    assert page.evaluate("document.documentElement.scrollWidth") <= 390


def test_evaluate_report(open_report):
    page, result = open_report("evaluate")
    assert f"{result['accuracy']:.1%}" in page.inner_text(".highlights")
    widths = page.locator(".gallery img").evaluate_all("images => images.map(image => image.naturalWidth)")
    assert widths and all(widths)


def test_shift_report(open_report):
    page, result = open_report("shift", "--corruptions", "noise", "--severities", 5)
    assert page.locator(".legend button").count() == 1 + len(result["shifts"])
    assert page.locator(".gallery").first.locator("b").all_inner_texts() == [
        "clean",
        *(shift["name"] for shift in result["shifts"]),
    ]
