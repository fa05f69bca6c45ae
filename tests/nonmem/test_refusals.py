"""Nothing is ignored in silence, nothing in a stream is run, and any text gives a model or an InputError."""

import ast
import re
from contextlib import suppress

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import trialwright as tw

STREAM = """$PROBLEM oral
$INPUT ID TIME AMT DV CMT WT
$DATA data.csv IGNORE=@ IGNORE=(WT.GT.200)
$SUBROUTINES ADVAN13 TOL=6
$MODEL COMP=(DEPOT,DEFDOSE) COMP=(CENTRAL,DEFOBS)
$PK
IF (NEWIND.NE.2) BASE = WT
CL = THETA(1)*(BASE/70)**0.75*EXP(ETA(1)) ; clearance
V = THETA(2)*EXP(ETA(2))
S2 = V
$DES
DADT(1) = -A(1)
DADT(2) = A(1) - CL/V*A(2)
$ERROR
W = SQRT(SIGMA(1,1))
IF (DV.LT.0.1) THEN
  F_FLAG = 1
  Y = PHI((0.1 - F)/W)
ELSE
  Y = F + EPS(1)
ENDIF
$THETA (0,1) ; CL
       (0,10,100) ; V
$OMEGA BLOCK(2) 0.1 0.01 0.1
$SIGMA 0.1
$ESTIMATION METHOD=1 LAPLACE INTER
"""
DATA = "ID,TIME,AMT,DV,CMT,WT\n1,0,10,.,1,70\n1,1,.,0.6,2,70\n1,30,.,0,2,71\n2,0,10,.,1,50\n2,2,.,0.7,2,50\n"


def test_all_that_is_unsupported_is_refused_at_once_with_its_line(read):
    stream = STREAM.replace("S2 = V", 'S2 = V*FUNCA(WT)\n"  V = 2*V\nWT = 3').replace("W = SQRT", "RPTO = 1\nW = SQRT")
    with pytest.raises(tw.InputError) as caught:
        read(stream + "$PRIOR NWPRI\n$LEVEL SITE=(3[1])\n", DATA)
    found = dict(re.findall(r"line (\d+): (\S+)", str(caught.value)))
    assert found == {"10": "FUNCA", "11": "Verbatim", "12": "It", "17": "RPTO", "30": "$PRIOR", "31": "$LEVEL"}


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("ADVAN13", "ADVAN16", "line 4: ADVAN16 is not supported"),
        ("ADVAN13", "ADVAN2 TRANS2", "line 4: .* needs KA"),
        ("TOL=6", "CCONTR=mine.f90", "line 4: CCONTR= names a routine"),
        ("(CENTRAL,DEFOBS)", "(CENTRAL,EQUILIBRIUM)", "line 5: .*algebraic"),
        ("THETA(2)", "THETA(3)", r"line 9: \$THETA gives no THETA\(3\)"),
        ("S2 = V", "S2 = V +* 2", "line 10: This is not abbreviated code"),
        ("TOL=6", "TOL=6\n$ABBR COMRES=1\ninclude 'more'", "line 6: INCLUDE reads another file"),
        ("S2 = V", "PRED_IGNORE_DATA = 1", "line 10: PRED_IGNORE_DATA is not supported"),
        ("CMT WT", "CMT XVID1", "line 2: The item XVID1"),
        ("ENDIF", "", "line 16: It has no ENDIF"),
        ("DADT(1) = -A(1)", "IF (T.LT.2) K = 1\nDADT(1) = -K*A(1)", "line 12: .*Add an ELSE"),
        ("Y = F + EPS(1)", "Y = F", "line 18: Y has no residual error on 2 observations"),
        ("S2 = V", "S2 = " + "-" * 300 + "V", "at most 200 operations deep"),
        ("S2 = V", "IF (WT.GT.0) THEN\n" * 40 + "ENDIF\n" * 40, "nested at most 30 deep"),
        ("S2 = V", "DO WHILE (1.GT.0)\nENDDO", "at most 500 turns"),
        ("(0,1)", "(" * 2000 + "1" + ")" * 2000, "nested more than 10 deep"),
        ("; clearance", ";" + "x" * 500_000, "at most 500,000 characters"),
        (
            "$PK",
            "".join(f"$ABBR REPLACE {a}={b}{f'+{b}' * 99}\n" for a, b in ["VB", "BC", "CD", "DE"]) + "$PK",
            "longer than",
        ),
    ],
    ids=lambda text: text[:20],
)
def test_the_reason_is_given(read, old, new, message):
    with pytest.raises(tw.InputError, match=message):
        read(STREAM.replace(old, new), DATA)


def test_what_cannot_change_the_likelihood_is_left_out_with_a_note(read):
    stream = STREAM.replace("$PK\n", '$PK\n"FIRST\n" USE PRDATA, ONLY: MXSTEP=>MXSTP01\n" MXSTEP=1000000\n')
    stream = stream.replace(
        "S2 = V", 'S2 = V\nIF (V.LT.0) EXIT 1 1\nIF (ICALL.EQ.4) THEN\n" CALL MINE(V)\nENDIF'
    ).replace("INTER", "INTER NOPRIOR=1")
    run = read(stream + "$PRIOR NWPRI\n$THETA 5\n$PROBLEM second\n$LEVEL\n", DATA)
    assert run.model.values == read(STREAM, DATA).model.values
    for words in ("verbatim", "EXIT", "THETA(3)", "first $PROBLEM"):
        assert any(words in note for note in run.notes)


def test_no_name_or_comment_becomes_code(write, converted):
    attack = '"); __import__("os").system("x") #\\ \u2028import os\x0c\x1b[2J coding: utf-7'
    stream = STREAM.replace("; CL", f"; {attack}").replace("; V", "; lambda").replace("oral", attack)
    stream = stream.replace("DEPOT", "'import os'").replace("BASE", "EXEC").replace("WT", "NP").replace("CL", "M")
    run = tw.from_nonmem(write(stream, DATA, name="import os\n#.mod"))
    tree = ast.parse(run.python())
    called = {ast.unparse(node.func).split(".")[0] for node in ast.walk(tree) if isinstance(node, ast.Call)}
    assert called <= {"m", "np", "tw", "abs", run.model.name}
    assert run.python().isascii()
    assert converted(run).values == run.model.values


TOKENS = re.findall(r"\w+|\s+|.", STREAM)
WORDS = st.sampled_from(
    [*dict.fromkeys(TOKENS), "0", "1E308", "FIX", "SAME", "x2", "&", '"', "EPS(1)", "$MIX", "$PRED"]
)
QUICK = settings(max_examples=120, suppress_health_check=[HealthCheck.function_scoped_fixture])


@QUICK
@given(changes=st.dictionaries(st.integers(0, len(TOKENS) - 1), WORDS | st.just("") | st.text(max_size=3), max_size=3))
def test_a_damaged_stream_gives_a_model_or_an_input_error(read, converted, changes):
    with suppress(tw.InputError):
        run = read("".join(changes.get(k, token) for k, token in enumerate(TOKENS)), DATA)
        assert converted(run).values == run.model.values


@QUICK
@given(content=st.binary(max_size=60) | st.lists(WORDS, max_size=30).map(lambda words: "".join(words).encode()))
def test_any_bytes_as_the_stream_the_data_or_the_results_give_a_model_or_an_input_error(write, tmp_path, content):
    for name in ("run1.ext", "run1.lst", "run1.phi"):
        (tmp_path / name).write_bytes(b"TABLE NO. 1\n FINAL PARAMETER ESTIMATE\n THETA - VECTOR\n" + content)
    (tmp_path / "any").write_bytes(content)
    for stream, data in ((tmp_path / "any", None), (write(STREAM, DATA), tmp_path / "any")):
        with suppress(tw.InputError):
            assert isinstance(tw.from_nonmem(stream, data).model, tw.Model)
