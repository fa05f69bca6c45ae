"""NONMEM's result files, written here in their formats with made-up values; and the commands."""

import json
import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import trialwright as tw
from trialwright.cli.main import main

STREAM = """$PROBLEM growth
$INPUT ID TIME DV
$DATA data.csv IGNORE=@
$PRED
BASE = THETA(1)*EXP(ETA(1))
SLOPE = THETA(2) + ETA(2)
F = BASE + SLOPE*TIME
Y = F + F*EPS(1)
$THETA (0,10) ; BASE
       1 ; SLOPE
$OMEGA BLOCK(2) 0.1 0.01 0.1
$SIGMA 0.01
$ESTIMATION METHOD=1 INTER
"""
EXT = """TABLE NO.     1: Iterative Two Stage: Goal Function=MINIMUM VALUE OF OBJECTIVE FUNCTION: Problem=1 Subproblem=0
 ITERATION    THETA1  THETA2  SIGMA(1,1)  OMEGA(1,1)  OMEGA(2,1)  OMEGA(2,2)  OBJ
  -1000000000  1 1 1 1 0 1 999
TABLE NO.     2: First Order Conditional Estimation with Interaction: Goal Function=MINIMUM: Problem=1 Subproblem=0
 ITERATION,THETA1,THETA2,SIGMA(1,1),OMEGA(1,1),OMEGA(2,1),OMEGA(2,2),OBJ
            0,1.00000E+01,1.00000E+00,1.00000E-02,1.00000E-01,1.00000E-02,1.00000E-01,400.0
  -1000000000,1.23456E+01,-5.00000-100,4.00000E-02,9.00000E-02,-3.00000E-02,2.50000E-01,321.5
  -1000000001,5.00000E-01,1.00000E-01,1.00000E-02,1.00000E-02,1.00000E+10,2.00000E-02,0.0
TABLE NO.     3: Importance Sampling of Variance-Covariance (SIR): Goal Function=AVERAGE FITNESS: Problem=1
 ITERATION    THETA1  THETA2  SIGMA(1,1)  OMEGA(1,1)  OMEGA(2,1)  OMEGA(2,2)  OBJ
  -1000000000  1 1 1 1 0 1 0.7
"""
LISTING = """NM-TRAN MESSAGES
 TOT. NO. OF OBS RECS:      150
 #METH: First Order Conditional Estimation with Interaction
0ITERATION NO.:    0    OBJECTIVE VALUE:   400.000        NO. OF FUNC. EVALS.:   9
0ITERATION NO.:   12    OBJECTIVE VALUE:   321.500        NO. OF FUNC. EVALS.:   9
 NPARAMETR:  1.2346E+01  1.0012E+00  9.0010E-02 -3.0010E-02
             2.5010E-01  4.0010E-02
 PARAMETER:  1.0000E-01  1.0000E-01  1.0000E-01  1.0000E-01  1.0000E-01  1.0000E-01
 Elapsed estimation  time in seconds:    12.50
 #OBJV:********************************************      321.500       *************************
 ********************                   FINAL PARAMETER ESTIMATE            ********************
 ***********************************************************************************************
 THETA - VECTOR OF FIXED EFFECTS PARAMETERS   *********
         TH 1      TH 2
         1.23E+01  1.00E+00
 OMEGA - COV MATRIX FOR RANDOM EFFECTS - ETAS  ********
         ETA1      ETA2
 ETA1
+        9.00E-02
 ETA2
+       -3.00E-02  2.50E-01
 SIGMA - COV MATRIX FOR RANDOM EFFECTS - EPSILONS  ****
 EPS1
+        4.00E-02
 OMEGA - CORR MATRIX FOR RANDOM EFFECTS - ETAS  *******
+        3.00E-01
"""


@pytest.fixture
def stream(write):
    """With simulated data."""
    generator, times = np.random.default_rng(1), np.arange(5)
    means = 10 * np.exp(generator.normal(0, 0.3, (30, 1))) + generator.normal(1, 0.5, (30, 1)) * times
    scores = means * generator.normal(1, 0.05, means.shape)
    return write(
        STREAM, pd.DataFrame({"ID": np.repeat(np.arange(30), 5), "TIME": np.tile(times, 30), "DV": scores.ravel()})
    )


def test_without_results_there_is_no_final_model(stream):
    run = tw.from_nonmem(stream)
    assert (run.final, run.ofv, run.method) == (None, None, "focei")


def test_the_last_table_of_the_ext_file_gives_the_final_model(stream):
    stream.with_suffix(".ext").write_text(EXT)
    stream.with_suffix(".lst").write_text(STREAM + LISTING)
    stream.with_suffix(".phi").write_text("TABLE NO. 1: FOCE\n SUBJECT_NO ID ETA(1) OBJ\n 1 7 1.0E-01 5.5\n")
    run = tw.from_nonmem(stream)
    expected = {
        "BASE": 12.3456,
        "SLOPE": -5e-100,
        "sd_eps1": 0.2,
        "sd_BASE": 0.3,
        "sd_SLOPE": 0.5,
        "corr_BASE_SLOPE": -0.2,
    }
    assert dict(run.final.values) == pytest.approx(expected)
    assert (run.ofv, run.results.seconds, run.results.individuals["OBJ"].tolist()) == (321.5, 12.5, [5.5])
    np.testing.assert_array_equal(run.compare()["NONMEM se"], [0.5, 0.1, 0.01, np.nan, 0.02, 0.01])


def test_a_listing_gives_its_last_iterations_digits_and_can_be_the_stream(stream, write):
    listing = write("Mon Jan 1\n" + STREAM + LISTING, name="other.lst")
    for run in (tw.from_nonmem(stream, results=listing), tw.from_nonmem(listing)):
        assert run.compare()["NONMEM"].tolist() == [12.346, 1.0012, 0.09001, -0.03001, 0.2501, 0.04001]
        assert (run.ofv, run.results.initial_ofv) == (321.5, 400)


def test_a_listing_of_other_code_is_told_from_one_that_is_laid_out_otherwise(stream, write):
    for old, new, same in (("F = BASE + ", "; a comment\nf=base+", True), ("SLOPE*TIME", "SLOPE*TIME**2", False)):
        run = tw.from_nonmem(stream, results=write(STREAM.replace(old, new) + LISTING, name="other.lst"))
        assert (run.same_run, any("another $PRED" in note for note in run.notes)) == (same, not same)


def test_lntwopi_and_matrix_r_are_followed(stream, write):
    run = tw.from_nonmem(write(STREAM.replace("INTER", "INTER LNTWOPI\n$COV MATRIX=R")))
    assert (run.ofv_constant, run.errors) == (pytest.approx(150 * np.log(2 * np.pi)), "hessian")


@pytest.mark.parametrize(
    ("suffix", "text", "words"),
    [
        (".ext", EXT.replace("THETA2", "THETA7"), "not of this stream"),
        (".ext", EXT.partition("  -1000000000,")[0], "did not finish"),
    ],
    ids=["another model", "unfinished"],
)
def test_results_that_do_not_fit_are_noted_and_not_used(stream, suffix, text, words):
    stream.with_suffix(suffix).write_text(text)
    run = tw.from_nonmem(stream)
    assert run.final is None
    assert words in run.notes[-1]


@pytest.mark.parametrize(
    ("options", "method", "same"),
    [
        ("METH=COND LAPLACIAN INTER", "laplace", True),
        ("METHOD=1 LAPLACE", "laplace-no-interaction", True),
        ("METHOD=1", "foce", True),
        ("", "fo", True),
        ("METHOD=0 INTER", "fo", False),
        ("METHOD=1 INTER CENTERING", "focei", False),
        ("METHOD=IMP", "auto", True),
    ],
)
def test_the_method_and_whether_it_is_the_streams(stream, write, options, method, same):
    run = tw.from_nonmem(write(STREAM.replace("METHOD=1 INTER", options)))
    assert (run.method, run.same_method, any("OFVs differ" in note for note in run.notes)) == (method, same, not same)


def test_fit_shows_nonmem_then_the_streams_method_then_the_true_likelihood(stream, capsys):
    stream.with_suffix(".ext").write_text(EXT)
    assert main(["fit", str(stream)]) == 0
    shown = capsys.readouterr().out
    assert [
        word in line
        for word, line in zip(
            ["321.500", "NONMEM's estimates", "FOCE", "true likelihood"], shown.splitlines()[2:], strict=False
        )
    ] == [True] * 4
    assert "OMEGA(2,1)" in shown
    assert main(["fit", str(stream), "--method", "nonmem", "--json"]) == 0
    result, run = json.loads(capsys.readouterr().out), tw.from_nonmem(stream)
    assert (result["method"], result["stream"]["nonmem_ofv"]) == ("focei", 321.5)
    assert result["ofv"] == pytest.approx(tw.fit(run.model, run.data, "focei").ofv)
    assert result["stream"]["estimates"]["SIGMA(1,1)"]["focei"] == pytest.approx(result["values"]["sd_eps1"] ** 2)


def test_mistakes_on_the_command_line(stream, capsys):
    assert main(["fit", str(stream), "--where", "ID < 3"]) == 2
    assert main(["fit", str(stream.with_name("data.csv")), "--method", "nonmem"]) == 2
    assert main(["convert", str(stream.with_name("data.csv"))]) == 2
    assert [line.split()[1] for line in capsys.readouterr().err.splitlines() if line.startswith("trialwright")] == [
        "Leave",
        "--data,",
        "data.csv",
    ]


def test_convert_prints_python_that_passes_ruff_and_fits(stream, capsys, tmp_path):
    assert main(["convert", str(stream)]) == 0
    (file := tmp_path / "growth.py").write_text(capsys.readouterr().out)
    assert "    base = base * np.exp(eta_base)\n" in file.read_text()
    assert main(["fit", str(tmp_path / "data.csv"), "--model", str(file), "--method", "focei"]) == 0
    if ruff := shutil.which("ruff", path=sys.prefix + "/bin"):
        for command in (["check", "--select", "E,F,W,I,B,SIM"], ["format", "--check"]):
            subprocess.run([ruff, *command, "--isolated", "--line-length", "120", file], check=True)


def test_convert_needs_no_data_and_says_what_it_then_assumes(write, capsys):
    assert main(["convert", str(write(STREAM))]) == 0
    assert "The data were not found" in capsys.readouterr().out


def test_phenobarbital_has_nonmems_ofv_and_estimates(write, trial_file):
    """NONMEM 7.4.2's, with its sandwich standard errors."""
    stream = """
        $PROBLEM phenobarbital in newborns
        $INPUT ID TIME AMT WGT APGR DV
        $DATA elsewhere IGNORE=@
        $SUBROUTINES ADVAN1 TRANS2
        $PK
        CL = THETA(1)*WGT*EXP(ETA(1))
        LOW = 0
        IF (APGR < 5) LOW = 1
        V = THETA(2)*WGT*(1 + THETA(3)*LOW)*EXP(ETA(2))
        S1 = V
        $ERROR
        Y = F*(1 + EPS(1))
        $THETA (0,0.01) (0,2) (-1,0.1)
        $OMEGA 0.1 0.1
        $SIGMA 0.1
        $ESTIMATION METHOD=1 INTERACTION"""
    run = tw.from_nonmem(write(stream), trial_file("phenobarbital.dta"))
    fit = tw.fit(run.model, run.data, run.method)
    table = run.compare(fit)
    assert fit.ofv == pytest.approx(586.276, abs=0.002)
    np.testing.assert_allclose(
        table["focei"], [0.00469555, 0.984258, 0.15892, 0.0293508, 0.027906, 0.013241], rtol=0.005
    )
    np.testing.assert_allclose(table["focei se"], [0.000210, 0.0269, 0.0838, 0.0134, 0.00748, 0.00228], rtol=0.05)
