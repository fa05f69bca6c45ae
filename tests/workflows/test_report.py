"""The report, as text and in a browser. Its trial is the shipped simulated one, with markup for labels."""

import base64
import html
import json
import os
import re
import shutil
import subprocess
import threading
from dataclasses import replace
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from xml.etree import ElementTree

import numpy as np
import pytest

import trialwright as tw

ARM, SCORE = '<img src="/arm"> $x^{$', "</title><script>document.title=1</script>"
INSPECTOR = """<iframe src="report.html" width="1000" height="800" onload="
  const page = this.contentDocument;
  document.querySelector('pre').textContent = JSON.stringify({
    title: page.title, text: page.body.innerText, active: page.querySelectorAll('script, iframe, object').length,
    images: [...page.images].map(image => [image.src.slice(0, 5), image.naturalWidth]),
    loaded: this.contentWindow.performance.getEntriesByType('resource').map(entry => entry.name),
    overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth})"></iframe>
<link rel="icon" href="data:,"><pre></pre>"""


@pytest.fixture(scope="module")
def analysis():
    rows = tw.example_trial().frame.rename(columns={"score": SCORE, "age": "年齢"})
    rows = rows.assign(arm=rows["arm"].astype(str).replace("active", ARM), id="patient-" + rows["id"].astype(str))
    options = {"course": "exponential", "permutations": 19, "replicates": 50, "workers": 1}
    return tw.analyze(tw.read(rows, arm="arm"), SCORE, 0, 35, control="placebo", **options)


@pytest.fixture(scope="module")
def page(analysis, tmp_path_factory):
    analysis.report(path := tmp_path_factory.mktemp("report") / "report.html", patients=True)
    return path


def words_of(path):
    """The page's text, and that of its figures, which must be well-formed."""
    source = path.read_text(encoding="utf-8")
    drawings = [ElementTree.fromstring(base64.b64decode(code)) for code in re.findall(r'base64,([^"]+)', source)]
    drawn = " ".join(text for drawing in drawings for text in drawing.itertext())
    return html.unescape(re.sub(r"<[^>]+>", " ", source)), drawn


def test_the_report_has_every_part(analysis, page):
    text, drawn = words_of(page)
    last = analysis.effects[SCORE].table.iloc[-1]
    expected = [
        *("p = 0.050", "presumes randomised arms", "assume that dropout is at random", "None of these steps saw"),
        *("bounded integer", "ordered categories", "continuous, normal", "varies between subjects"),
        *("~ BoundedInteger(latent", "sd_base", f"{last['estimate']:.2f}", f"{last['mmrm_estimate']:.2f}"),
        *("quantile residuals", "NPDE", analysis.data_hash, f"trialwright {tw.__version__}", "Seed       1"),
    ]
    assert [part for part in expected if part not in text] == []
    assert ARM in drawn
    assert "patient-" in drawn


def test_a_report_of_a_fit_without_arms_leaves_out_the_patients(analysis, tmp_path):
    rows = analysis.fit.data.frame.drop(columns="arm").rename(columns={SCORE: "DV"})
    plain = tw.model(lambda m: {"DV": tw.Normal(m.individual("mean", 15, 4), m.parameter("sd", 3, lower=0))})
    tw.report(tw.fit(plain, rows), tmp_path / "plain.html", replicates=150)
    text, drawn = words_of(tmp_path / "plain.html")
    assert "There are no arms" in text
    assert "The model fails these checks" in text
    assert "CWRES" in drawn
    assert "年齢" in text  # among the covariates
    assert "patient-" not in text + drawn


def test_a_reason_that_points_to_a_row_does_not_name_its_subject(analysis, tmp_path):
    data = analysis.fit.data.with_columns(weight=np.arange(len(analysis.fit.data)) % 5)
    options = {"control": "placebo", "course": "step", "family": "normal", "observational": True, "replicates": 20}
    varying = tw.analyze(data, SCORE, covariates=["weight"], **options)
    assert "not adjusted for weight" in str(varying)
    own = tw.model(lambda m, weight: {SCORE: tw.Normal(m.parameter("mean", 15) + 0 * weight, 5)})
    arms = np.where(np.arange(len(data)) == 1, ARM, "placebo")
    varying = tw.analyze(tw.fit(own, replace(data, arm=None).with_columns(arm=arms)), replicates=20)
    varying.report(tmp_path / "report.html")
    text, drawn = words_of(tmp_path / "report.html")
    assert "arm changes within a subject" in text
    assert "patient-" not in text + drawn


@pytest.mark.parametrize(("name", "message"), [("trial.csv", "must end in .html"), ("no/r.html", "does not exist")])
def test_a_wrong_destination_is_refused_and_nothing_is_lost(analysis, tmp_path, name, message):
    (tmp_path / "trial.csv").write_text("kept")
    with pytest.raises(tw.InputError, match=message):
        tw.report(analysis, tmp_path / name)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["kept"]


@pytest.mark.skipif(shutil.which("chromium") is None, reason="chromium is not on PATH")
def test_a_browser_shows_labels_as_text_and_asks_for_nothing_else(page, tmp_path):
    asked = []

    class Handler(SimpleHTTPRequestHandler):
        def log_message(self, *_):
            asked.append(self.path)

    (page.parent / "inspector.html").write_text(INSPECTOR)
    flags = ["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"]
    flags += ["--disable-component-update", "--disable-sync", f"--user-data-dir={tmp_path}", "--dump-dom"]
    flags += ["--no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=page.parent)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        address = f"http://127.0.0.1:{server.server_port}/inspector.html"
        shown = subprocess.run(["chromium", *flags, address], capture_output=True, encoding="utf-8", timeout=120).stdout
        server.shutdown()
    found = json.loads(html.unescape(re.search(r"<pre>(.*)</pre>", shown, re.DOTALL)[1]))
    assert set(asked) - {"/favicon.ico"} == {"/inspector.html", "/report.html"}
    assert (found["loaded"], found["active"], found["overflow"]) == ([], 0, 0)
    assert found["title"] == f"Analysis of {SCORE}"
    assert ARM in found["text"]
    assert len(found["images"]) == 10
    assert all(scheme == "data:" and width > 300 for scheme, width in found["images"])
