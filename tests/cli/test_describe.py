import json

import pytest

from trialwright.cli.main import main

CONTENT = "site;id;wk;group;pre;y\n1;1;2;a;20;18\n1;1;4;a;20;-99\n2;1;2;b;30;25,5\n3;1;2;b;31;26\n"
OPTIONS = ["--subject", "site, id", "--time", "wk", "--arm", "group"]


@pytest.fixture
def describe(tmp_path, capsys):
    def run(content, *options):
        (tmp_path / "trial.csv").write_text(content)
        status = main(["describe", str(tmp_path / "trial.csv"), *options])
        return status, *capsys.readouterr()

    return run


def test_json_says_what_was_understood_and_notes_go_to_standard_error(describe):
    options = ["--score", "y", "--baseline", "pre", "--missing=-99,999", "--where", "site < 3", "--json"]
    status, out, err = describe(CONTENT, *OPTIONS, *options)
    summary = json.loads(out)
    assert (status, summary["subjects"], summary["arms"]) == (0, 2, {"a": 1, "b": 1})
    assert summary["visits"] == {"times": [0, 2, 4], "rows": [2, 2, 1]}
    assert [summary["columns"]["y"][key] for key in ("values", "missing", "low", "high")] == [4, 1, 18, 30]
    assert err.splitlines() == summary["notes"]
    assert "Left out 1 row by where=." in err


def test_the_summary_is_printed_and_the_plot_saved(describe, tmp_path):
    status, out, _ = describe(CONTENT, *OPTIONS, "--missing", "y:-99", "--plot", str(tmp_path / "course.png"))
    assert status == 0
    assert "Subjects by group: a (1), b (2)" in out
    assert (tmp_path / "course.png").read_bytes().startswith(b"\x89PNG")


def test_wide_and_recode(describe):
    options = ["--wide", "nail:0=pre,2=post", "--recode", "pre:mild=0,severe=1", "--json"]
    _, out, _ = describe("id,pre,post\n1,severe,0\n2,mild,0\n", *options)
    assert json.loads(out)["columns"]["nail"]["mean"] == 0.25


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--time", "wkk"], "Did you mean 'wk'?"),
        ([*OPTIONS, "--wide", "y"], "Write it like --wide"),
        ([*OPTIONS, "--baseline", "pre"], "--baseline SCORE=pre"),
        ([*OPTIONS, "--plot", "course.doc"], "ends in .png"),
        (["--time", "wk", "--score", "y"], "--subject site,id"),
    ],
)
def test_a_mistake_is_one_message_and_status_2(options, message, describe):
    status, out, err = describe(CONTENT, *options)
    assert (status, out) == (2, "")
    assert message in err.splitlines()[-1]
