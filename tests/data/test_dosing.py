"""Dose records. Expected values follow from NONMEM's rules for each item, applied by hand or in a plain loop."""

import numpy as np
import pandas as pd
import pytest
from numpy import nan
from numpy.testing import assert_array_equal

import trialwright as tw


@pytest.fixture
def records(read):
    return lambda text, **options: read(text.replace(" ", "\n") + "\n", **options)


def test_each_item_is_taken_on_doses_alone(records):
    data = records(
        "ID,TIME,EVID,AMT,RATE,TINF,SS,II,DV 1,0,1,100,50,2,1,12,. 1,1,0,.,50,2,1,12,5 1,2,1,10,.,4,2,24,. "
        "1,3,1,10,-2,4,0,24,. 1,4,3,.,.,.,.,.,. 1,5,4,0,7,.,1,0,. 1,6,1,5,-1,.,99,0,. 1,7,2,.,.,.,.,.,."
    )
    dosing = data.dosing
    assert dosing.is_dose.tolist() == [1, 0, 1, 1, 0, 1, 1, 0]
    assert dosing.amount.tolist() == [100, 0, 10, 10, 0, 0, 5, 0]
    assert dosing.rate.tolist() == [50, 0, 0, -2, 0, 7, -1, 0]
    assert dosing.duration.tolist() == [0, 0, 4, 0, 0, 0, 0, 0]
    assert dosing.steady.tolist() == [1, 0, 2, 0, 0, 1, 0, 0]
    assert dosing.interval.tolist() == [12, 0, 24, 0, 0, 0, 0, 0]
    assert dosing.reset.tolist() == [0, 0, 0, 0, 1, 1, 0, 0]
    assert not dosing.amount.flags.writeable
    assert data.with_columns(TINF=0).dosing.duration[2] == 0


def test_a_constant_infusion_needs_no_evid(records):
    data = records("ID,TIME,AMT,RATE,SS,DV 1,0,0,10,1,0 1,1,0,0,0,3")
    assert data.dosing.is_dose.tolist() == [True, False]
    assert_array_equal(data.scores("DV"), [nan, 3])


def test_columns_of_these_names_are_no_items_in_a_table_without_doses(records):
    data = records("ID,TIME,RATE,DUR,SS,II,DV 1,0,-7,-1,9,x,3")
    data.require_plain_doses()
    assert data.dose_compartments(("depot",)).tolist() == [-1]


@pytest.mark.parametrize(
    ("items", "cells", "message"),
    [
        ("AMT", "-5", "cannot be negative"),
        ("AMT,RATE", "5,-3", "RATE is -3"),
        ("AMT,DUR", "5,-1", "DUR is -1"),
        ("AMT,RATE,DUR", "10,5,4", "another duration"),
        ("AMT,DUR,TINF", "10,1,4", "another duration"),
        ("AMT,SS,II", "5,4,12", "SS is 4"),
        ("AMT,SS,II", "5,99,12", "SS is 99"),
        ("AMT,SS,II", "5,1,-12", "above 0, in II"),
        ("AMT,EVID,SS,RATE,II", "0,1,1,5,12", "neither an interval"),
        ("AMT,EVID,SS,RATE", "0,1,1,-2", "nor a duration"),
        ("AMT,CMT", "5,-1", "turns off"),
        ("AMT,EVID", "5,3", "no dose"),
        ("AMT,ADDL,II", "5,-3,12", "whole number"),
        ("AMT,ADDL,II", "5,1e12,12", "limit is 50,000,000"),
        ("AMT,EVID,CMT", "5,201,1", "another compartment"),
        ("AMT,EVID", "5,10101", "negative of it"),
    ],
)
def test_a_record_that_makes_no_sense_is_refused(items, cells, message, records):
    with pytest.raises(tw.InputError, match=message):
        records(f"ID,TIME,DV,{items} 1,0,.,{cells} 1,1,3{',0' * (cells.count(',') + 1)}")


def test_a_compartment_by_name_or_number(records):
    data = records("ID,TIME,AMT,CMT,DV 1,0,5,Central,. 1,1,5,2.0,. 1,2,5,.,. 1,3,5,0,. 1,4,5,3,. 1,5,0,central,7")
    assert data.dose_compartments(("depot", "central", "deep")).tolist() == [1, 1, 0, 0, 2, -1]
    with pytest.raises(tw.InputError, match=r"CMT is 3 in row 6 .*\(ID 1, TIME 4\).* depot \(1\), central \(2\)"):
        data.dose_compartments(("depot", "central"))


def test_doses_keep_their_compartment_where_it_also_names_the_endpoints(records):
    data = records("ID,TIME,AMT,CMT,DV 1,0,5,2,. 1,1,0,2,7 1,1,0,3,8 1,2,0,-3,9 1,2,0,2,6 1,3,5,1,.")
    assert data.dose_compartments(("a", "b", "c")).tolist() == [1, -1, -1, -1, 0]
    assert_array_equal(data.scores("DV3"), [nan, 8, 9, nan, nan])
    assert data.dosing.turned_off.tolist() == [0, 0, 1, 0, 0]


def test_monolixs_kinds_of_dose_must_be_named(records):
    content, names = "ID,TIME,AMT,ADM,Y 1,0,5,2,. 1,1,5,1,. 1,2,.,.,3", ("depot", "central")
    with pytest.raises(tw.InputError, match="recode="):
        records(content).dose_compartments(names)
    assert records(content, recode={"ADM": {1: "central", 2: "depot"}}).dose_compartments(names).tolist() == [0, 1, -1]
    assert records(content, where="TIME != 1").dose_compartments(names).tolist() == [0, -1]


def test_doses_with_no_amount_column_do_not_pass_for_nothing(records):
    with pytest.raises(tw.InputError, match="no AMT"):
        records("ID,TIME,DOSE,EVID,DV 1,0,5,1,. 1,1,0,0,3").dose_compartments(("central",))


def test_rxodes_codes(records):
    data = records("ID,TIME,AMT,EVID,DV 1,0,5,201,0 1,1,4,10101,0 1,2,0,0,3 1,3.5,-4,10101,0")
    assert (data.dosing.amount.tolist(), data.dosing.rate.tolist()) == ([5, 10, 0, 0], [0, 4, 0, 0])
    assert data.dose_compartments(("a", "b")).tolist() == [1, 0, -1, -1]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("ID,TIME,AMT,DUR,DV 1,0,5,2,. 1,1,0,.,3", "DUR is 2 in row 2 .* infusions"),
        ("ID,TIME,AMT,RATE,DV 1,0,5,-1,. 1,1,0,.,3", "RATE is -1 in row 2 .* infusions"),
        ("ID,TIME,AMT,SS,II,DV 1,0,5,1,12,. 1,1,0,0,0,3", "SS is 1 in row 2 .* steady state"),
        ("ID,TIME,AMT,EVID,DV 1,8,5,4,. 1,9,0,0,3 1,7,5,4,. 1,8.5,0,0,2", "EVID is 4 in row 4 .* resets"),
        ("ID,TIME,AMT,CMT,DV 1,0,5,1,. 1,1,0,2,3 2,0,5,2,.", "CMT is 2 in row 4 .* several compartments"),
        ("ID,TIME,EVID,CMT,DV 1,0,2,-1,. 1,1,0,2,3", "CMT is -1 in row 2 .* turned off"),
    ],
)
def test_what_amt_alone_does_not_tell(content, message, records):
    data = records(content)
    with pytest.raises(tw.InputError, match=message):
        data.require_plain_doses()


CROSSOVER = "ID,TIME,AMT,EVID,DV 2,0,5,1,. 2,1,0,0,1 2,8,0,0,2 2,0,6,4,. 2,1,0,0,3 2,8,0,0,4 1,0,5,1,. 1,1,0,0,5"


def test_time_starts_again_at_a_reset(records):
    data = records(CROSSOVER)
    assert data.times.tolist() == [0, 1, 0, 1, 8, 0, 1, 8]
    assert data.row_periods.tolist() == [0, 0, 1, 1, 1, 2, 2, 2]
    assert_array_equal(data.scores("DV"), [nan, 5, nan, 1, 2, nan, 3, 4])
    with_baseline = tw.read(data.frame.assign(B=9), baseline="B")
    assert_array_equal(with_baseline.scores("DV"), [9, nan, 5, 9, nan, 1, 2, nan, 3, 4])


def test_time_that_goes_back_elsewhere_is_not_sorted_into_a_period(records):
    with pytest.raises(tw.InputError, match="starts again"):
        records(CROSSOVER + " 2,4,0,0,9")
    with pytest.raises(tw.InputError, match="order in which they happened"):
        records(CROSSOVER + " 2,4,0,0,9", reused_ids="same")
    comes_back = CROSSOVER + " 2,0,5,4,. 2,4,0,0,9"
    with pytest.raises(tw.InputError, match="reused_ids='new'"):
        records(comes_back)
    assert records(comes_back, reused_ids="same").row_periods[-1] == 3
    assert len(records(comes_back, reused_ids="new").subjects) == 3


def test_resets_listed_after_the_observations_are_sorted_in(records):
    data = records("ID,TIME,AMT,EVID,DV 1,1,0,0,1 1,2,0,0,2 1,51,0,0,3 1,0,5,4,. 1,50,5,4,.")
    assert data.times.tolist() == [0, 1, 2, 50, 51]


def test_a_washout_by_occasion_or_on_request(records):
    content = "ID,TIME,AMT,OCC,DV 1,0,5,1,. 1,1,.,1,1 1,8,.,1,2 1,0,.,2,0.1 1,0,6,2,. 1,1,.,2,3"
    for data in (records(content), records(content, drop="OCC", reused_ids="reset")):
        assert data.times.tolist() == [0, 1, 8, 0, 0, 0, 1]
        assert data.dosing.reset.tolist() == [0, 0, 0, 1, 0, 0, 0]
        assert data.dosing.amount.tolist() == [5, 0, 0, 0, 0, 6, 0]
        assert_array_equal(data.scores("DV"), [nan, 1, 2, nan, 0.1, nan, 3])
    with pytest.raises(tw.InputError, match="reused_ids='reset'"):
        records(content, drop="OCC")
    with pytest.raises(tw.InputError, match="starts again"):
        records(content + " 2,0,5,1,. 2,1,.,1,1 2,8,.,1,2 2,0,5,1,. 2,2,.,1,3")


def test_a_sample_keeps_its_side_of_a_dose_whatever_the_rounding():
    data = tw.read({"ID": 1, "TIME": [0, 0.3, 0.1 + 0.2, 0.3, 1], "AMT": [0, 0, 5, 0, 0], "DV": [0, 1, nan, 2, 3]})
    assert_array_equal(data.scores("DV"), [0, 1, nan, 2, 3])


@pytest.mark.parametrize("seed", range(20))
def test_further_doses_match_a_queue_of_pending_ones(seed):
    generator, rows, expected = np.random.default_rng(seed), [], []
    for subject in (1, 2):
        time, pending = 0, []
        for number in range(12):
            kind = generator.choice([0, 0, 0, 1, 1, 3, 4]) if number else 0
            restarts = kind >= 3 and time > 0 and generator.random() < 0.5
            time = 0 if restarts else time + generator.integers(1, 9)
            amount, further, interval, steady = generator.integers([1, 0, 1, 0], [99, 6, 7, 3]) * (kind in (1, 4))
            steady *= amount > 0
            rows.append((subject, time, kind, amount, further, interval, steady, 1.0))
            due = [] if restarts else sorted((dose for dose in pending if dose[1] < time), key=lambda dose: dose[1])
            pending = [] if kind >= 3 or steady == 1 else [dose for dose in pending if dose[1] >= time]
            expected += [*due, (subject, time, amount, steady)]
            pending += [(subject, time + interval * count, amount, 0) for count in range(1, further + 1)]
        expected += sorted(pending, key=lambda dose: dose[1])
    data = tw.read(pd.DataFrame(rows, columns=["ID", "TIME", "EVID", "AMT", "ADDL", "II", "SS", "DV"]))
    assert list(zip(data.numbers("ID"), data.times, data.dosing.amount, data.dosing.steady, strict=True)) == expected


def test_a_further_dose_knows_the_record_that_it_repeats(records):
    data = records("ID,TIME,AMT,ADDL,II,DV 1,0,5,2,12,. 1,0,7,1,18,. 1,13,0,0,0,3 1,30,9,0,0,.")
    assert data.dosing.amount.tolist() == [5, 7, 5, 0, 7, 5, 9]
    assert data.take_subjects([0, 0]).dosing.rows_back.tolist() == [0, 0, 2, 0, 3, 5, 0] * 2
    assert tw.read(data.frame, where="TIME != 12").dosing.rows_back.tolist() == [0, 0, 0, 2, 4, 0]


def test_time_after_dose(records):
    data = records(
        "ID,TIME,AMT,EVID,DV 1,-1,0,0,1 1,0.1,5,1,. 1,0.3,0,0,1 1,12,0,0,1 1,12,5,1,. 1,12.2,0,0,1 1,20,0,3,. "
        "1,21,0,0,1 1,24,5,1,. 2,3,0,0,1"
    )
    assert data.time_after_dose.tolist() == [-1.1, 0, 0.2, 11.9, 0, 0.2, -4, -3, 0, 3]


def test_monolixs_endpoints_are_not_pooled_and_a_score_on_a_dose_is_noted(records):
    data = records("ID,TIME,AMT,Y,YTYPE 1,0,5,7,2 1,1,.,4,1 1,2,.,90,2")
    assert_array_equal(data.scores("Y2"), [nan, nan, 90])
    assert "Y has a value on 1 dose row" in data.notes[0]


def test_measurements_on_dose_rows_are_not_lost(records):
    with pytest.raises(tw.InputError, match=r"DV is 9\.5 in .* a dose.* 2 such rows would be lost"):
        records("ID,TIME,AMT,DV 1,0,5,. 1,1,5,9.5 1,2,5,11 1,3,0,7").scores("DV")


@pytest.mark.parametrize(
    "text",
    [
        "ID,TIME,AMT,DV,EVID 1,0,5,.,1 1,1,5,9.5,1 1,2,5,11,1 1,3,0,7,0",
        "ID,TIME,AMT,DV,MDV 1,0,5,.,1 1,1,5,9.5,1 1,2,5,11,1 1,3,0,7,0",
        "ID,TIME,AMT,DV 1,0,5,0 1,1,5,-1 1,2,5,-1 1,3,0,7",
    ],
)
def test_values_on_doses_are_ignored_if_marked_so_or_mere_fillers(records, text):
    assert_array_equal(records(text).scores("DV"), [nan, nan, nan, 7])


def test_no_dose_or_reset_goes_unremarked(records):
    content = "ID,TIME,EVID,AMT,DVID,DV 1,0,1,5,0,. 1,1,0,0,1,4 2,0,1,5,0,. 2,1,0,0,1,4"
    assert any("left out 2 doses of 2 subjects" in note for note in records(content, where="DVID == 1").notes)
    assert not any("dose" in note for note in records(content, where="ID == 1").notes)
    with pytest.raises(tw.InputError, match="The reset in row 6"):
        records(content + " 2,.,3,0,0,.")
