import json

import pytest
from scipy import stats

from trialwright import rates
from trialwright.cli.main import main

# Made-up counts. The last couple has no oocytes in one half.
CONTROL, TREATED = [(1, 4), (0, 2), (5, 7), (2, 3), (3, 9), (0, 0)], [(3, 5), (1, 2), (6, 6), (2, 4), (5, 8), (1, 1)]
NAMES = {"events": "good", "trials": "eggs", "arm": "method", "control": "usual"}


@pytest.fixture
def path(tmp_path):
    rows = [
        f"{couple},{arm},{events},{trials}"
        for arm, counts in (("usual", CONTROL), ("new", TREATED))
        for couple, (events, trials) in enumerate(counts)
    ]
    (tmp_path / "trial.csv").write_text("\n".join(["couple,method,good,eggs", *rows]))
    return tmp_path / "trial.csv"


@pytest.fixture
def run(path, capsys):
    def call(*words):
        status = main(["rates", str(path), *(f"--{name}={value}" for name, value in NAMES.items()), *map(str, words)])
        return status, *capsys.readouterr()

    return call


def test_the_result_is_printed_and_what_was_left_out_goes_to_standard_error(run):
    status, out, err = run("--side-by-side")
    assert status == 0
    assert "new against usual: parallel arms, pooled rate, cautious jackknife variance" in out
    assert "ztpb-cautious" in out
    assert "Left out 1 subject with no trials: 1 in 'usual', 0 in 'new' (row 7)." in err


def test_json_matches_scipy(run):
    _, out, _ = run("--subject", "couple", "--variance", "t", "--alternative", "greater", "--margin", 0.1, "--json")
    differences = [x / y - u / v for (x, y), (u, v) in zip(TREATED[:5], CONTROL[:5], strict=True)]
    result = json.loads(out)
    assert result["p_value"] == pytest.approx(stats.ttest_1samp(differences, -0.1, alternative="greater").pvalue)
    assert result["left_out"]["no_trials"] == 1
    assert result["arms"]["treated"]["events"] == 17


def test_the_data_serve_as_a_pilot(run, path):
    words = "--power", 0.9, "--difference", 0.1, "--icc", 0.1, "--allocation", 2, "--screening"
    expected = rates.sample_size_from_pilot(path, **NAMES, power=0.9, difference=0.1, icc=0.1, allocation=2)
    result = json.loads(run(*words, "--json")[1])
    assert result["sample_size"]["n"] == result["screening"][0]["enrolled"] == expected.n
    assert "in 200 simulated trials" in run(*words, "--replicates", 200, "--seed", 1)[1]


def test_a_missing_code_and_a_messy_file_give_the_clean_result(run, path):
    expected = json.loads(run("--json")[1])["p_value"]
    messy = f"Pilot study\n\n{path.read_text()}\n9,usual,-99,4\n".replace(",", ";").replace("0;new", "0; New ")
    path.write_text(messy, encoding="utf-16")
    assert json.loads(run("--json", "--missing=-99")[1])["p_value"] == expected


def test_a_picture_is_saved(run, tmp_path):
    assert run("--plot", tmp_path / "rates.svg")[0] == 0
    assert "<svg" in (tmp_path / "rates.svg").read_text()


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--events", "eggs", "--trials", "good"], "Row 2 has more events than trials"),
        (["--control", "sham"], "no level 'sham'"),
        (["--alpha", 0.01], "needs --power"),
        (["--plot", "trial.csv"], "must end in"),
        (["--power", 0.8, "--difference", 0.9], "treated rate must be"),
    ],
)
def test_a_mistake_gets_one_message_and_status_2(run, words, message):
    status, out, err = run(*words)
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert message in err
