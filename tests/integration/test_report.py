"""The report: what it says of run folders, and how a browser shows it."""

import os
import shutil
from datetime import date
from pathlib import Path

import numpy as np
import pytest
from helpers import table
from playwright.sync_api import sync_playwright
from tiny_envs import Aim, Echo

import genegate
from genegate.reporting.figures import banded
from genegate.runs.records import RunRecord

pytestmark = pytest.mark.xdist_group("report")
HOSTILE = '=1+1</text></svg><img src="x" onerror="alert(1)">[red]\x1b[2J{{7*7}}/../'


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """A comparison under hostile names, a search, and a run that is still going."""
    folder = tmp_path_factory.mktemp("runs")
    entries = {HOSTILE: "g2ac", "ars": "ars"}
    result = genegate.compare({HOSTILE: Echo}, entries, 2, steps=8000, out=folder / "compared")
    assert "\x1b" not in str(result)
    assert "[red]" in str(result)
    genegate.minimize(lambda x: x @ x, [1.0, 2.0], budget=300, out=folder / "search")
    genegate.train(Aim, "ars", steps=9000, workers=1, out=folder / "going")
    (folder / "going/result.json").unlink()
    record = folder / "going/.metrics.jsonl"
    os.truncate(record, record.stat().st_size - 30)
    return folder


def test_names_stay_text_in_tables_and_inside_the_folder(folder):
    for name in ("verdict.csv", "pairs.csv", "runs.csv"):
        assert table(folder / "compared" / name)[0]["task"] == f"'{HOSTILE}"
    assert len(list(folder.glob("compared/*/*/seed-?/result.json"))) == 4


def charts_shown(page):
    return {svg.get_attribute("aria-label") for svg in page.locator("svg:visible").all()}


@pytest.mark.parametrize("width", [1280, 375])
def test_a_browser_shows_the_page_offline_with_names_as_text(folder, width):
    address = genegate.report(folder, out="page.html").resolve().as_uri()
    chromium, requests, complaints = shutil.which("chromium"), [], []
    if chromium is None and "CI" not in os.environ:
        pytest.skip("needs chromium on the PATH")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium)
        page = browser.new_page(viewport={"width": width, "height": 800})
        page.on("request", lambda request: requests.append(request.url))
        for event in ("console", "pageerror", "dialog"):
            page.on(event, lambda complaint: complaints.append(complaint))
        page.goto(address)
        assert (requests, complaints) == ([address], [])
        assert page.locator("img, script").count() == 0
        assert HOSTILE in page.locator("h2").all_text_contents()
        assert HOSTILE in page.locator("td").all_text_contents()
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        main = {f"Training score, by {axis}" for axis in ("steps", "seconds")}
        main |= {f"Lowest value, by {axis}" for axis in ("evaluations", "seconds")}
        assert charts_shown(page) == main
        assert page.locator("svg:visible").first.bounding_box()["width"] > 0.75 * width
        page.eval_on_selector_all("details", "all => all.forEach(each => each.open = true)")
        assert charts_shown(page) == {
            *main,
            *(f"Each generation's {what}" for what in ("fitness", "scores")),
            "The latest population",
            "Sigma",
        }
        assert "Left out: 1 of 1 runs, which did not finish." in page.inner_text("body")


def test_runs_are_grouped_by_their_settings_and_unequal_budgets_get_no_verdict(cli):
    for name, settings in {"a": {}, "b": {"seed": 1}, "c": {"sigma": 0.2}, "d": {}}.items():
        genegate.train(Echo, "ars", steps=160, workers=1, out=f"runs/{name}", **settings)
    assert cli("report", "runs", "runs/a")[1] == "Wrote report.html\n"
    page = Path("report.html").read_text()
    assert "<td>ars sigma=0.05</td>" in page
    assert "<td>sigma</td><td>0.05</td><td>0.2</td>" in page
    assert "<td>too few seeds</td><td>2</td>" in page  # d repeats a
    genegate.train(Echo, "ars", steps=1600, workers=1, out="runs/e")
    assert "No verdict: the budgets" in genegate.report("runs").read_text()


def test_the_page_has_its_facts_and_only_the_settings_that_are_used(folder):
    page = genegate.report(folder / "going", out="page.html").read_text("utf-8")
    assert f"<dd>{date.today()}</dd><dt>Budget</dt><dd>9,000 steps</dd>" in page
    assert f"genegate {genegate.__version__}, numpy {np.__version__}" in page
    assert "<td>sigma</td>" in page
    assert "<td>hidden</td>" not in page  # its policy is linear


def test_a_run_that_was_slow_to_start_does_not_pull_the_band_down():
    runs = [RunRecord(Path(), {}, {"score": 9}) for _ in range(3)]
    for run, delay in zip(runs, (1, 2, 50), strict=True):
        rising = np.arange(10.0)
        run.columns = {"steps": rising, "seconds": delay + rising, "score": rising}
    line = banded("", 0, runs, "seconds")
    np.testing.assert_allclose(line.band, [line.x - 2] * 2, atol=1e-9)


def test_what_cannot_be_reported_is_named(cli, folder):
    for words, message in [
        (["nowhere"], "there is no folder nowhere"),
        (["."], "there are no runs in ."),
        ([folder, "--out", folder / "going/metrics.csv"], "must name an .html file"),
    ]:
        status, _, err = cli("report", *words)
        assert (status, message in err) == (2, True)
