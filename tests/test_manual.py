"""Runs the Python of each page of the manual, block after block."""

import re
from pathlib import Path

import pytest

import trialwright as tw
from tools import write_api_page

ROOT = Path(__file__).parents[1]
PAGES = [
    page for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))] if "```python" in page.read_text("utf-8")
]
# A page that says that it goes on from another's first example.
CONTINUES = {"power.md": "simulation.md"}


def blocks(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text("utf-8"), re.DOTALL | re.MULTILINE)


@pytest.fixture
def readers_files(tmp_path, monkeypatch):
    """Simulated stand-ins for the files that pages speak of as the reader's own."""
    monkeypatch.chdir(tmp_path)
    tw.example_trial().frame.rename(columns={"arm": "treat"}).assign(site=1).to_excel("trial.xlsx", index=False)
    sizes = tw.rates.ZeroTruncatedPoisson(9)
    litters = tw.rates.simulate(control=0.8, treated=0.7, cluster_size=sizes, icc=0.2, n=40, seed=1)
    litters = litters.rename(columns={"events": "alive", "trials": "born", "arm": "group"})
    litters.replace({"group": {"control": "placebo"}}).to_csv("litters.csv", index=False)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_code_runs_and_every_fit_converges(page, readers_files):
    earlier = blocks(page.with_name(CONTINUES[page.name]))[:1] if page.name in CONTINUES else []
    names = {"__name__": "__main__", "tw": tw}
    for block in [*earlier, *blocks(page)]:
        exec(compile(block, page.name, "exec"), names)
    assert all(item.converged for item in names.values() if isinstance(item, tw.Fit))


def test_the_reference_lists_every_public_name():
    assert (ROOT / "docs" / "api.md").read_text() == write_api_page.page()
