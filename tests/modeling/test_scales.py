import pytest

import trialwright as tw
from trialwright.modeling.scales import find_scale


@pytest.mark.parametrize(
    ("typed", "items", "each"),
    [("IPSS", 7, (0, 5)), ("PANSS", 30, (1, 7)), ("HAM-A", 14, (0, 4)), (" ces_d ", 20, (0, 3)), ("PHQ9", 9, (0, 3))],
)
def test_a_range_is_that_of_its_items_however_the_name_is_typed(typed, items, each):
    assert find_scale(typed) == (items * each[0], items * each[1])


def test_every_name_finds_its_own_range_which_a_family_takes():
    for name, ends in tw.SCALES.items():
        assert tw.BoundedInteger(0, 1, *find_scale(name)).support() == ends


@pytest.mark.parametrize(
    ("typed", "message"),
    [
        ("adas-cog", r"'adas-cog-11' \(0 to 70\) or 'adas-cog-13' \(0 to 85\)"),
        ("hamd", r"'hamd-17' \(0 to 52\)"),
        ("mmes", "Did you mean 'mmse'"),
        ("", "There are: 'ipss'.*give its range"),
    ],
)
def test_a_near_name_is_never_taken(typed, message):
    with pytest.raises(tw.InputError, match=message):
        find_scale(typed)
