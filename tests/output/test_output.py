import json

import numpy as np
import pytest

from trialwright import InputError
from trialwright.output.figures import label, panels
from trialwright.output.files import whole_file
from trialwright.output.text import Printed, number, printable, to_json


def test_control_characters_are_spelt_out():
    assert printable("a\x1b[31m\rb\né") == "a\\x1b[31m\\rb\né"


@pytest.mark.parametrize(
    ("value", "text"), [(0.123456, "0.1235"), (123456.7, "123457"), (-0.0, "0"), (float("nan"), "-"), (2e-9, "2e-09")]
)
def test_numbers(value, text):
    assert number(value) == text


def test_a_notebook_gets_escaped_text():
    class Result(Printed):
        def __str__(self):
            return "<b>"

    assert "&lt;b&gt;" in Result()._repr_html_()


def test_json_is_strict():
    assert json.loads(to_json({"a": np.array([1.0, np.nan]), "b": np.True_})) == {"a": [1.0, None], "b": True}


def test_labels_are_neither_formulas_nor_hidden():
    figure, (panel,) = panels()
    panel.plot([0, 1], label=label(r"_$\unknown$"))
    assert len(panel.legend().get_texts()) == 1
    assert figure._repr_png_().startswith(b"\x89PNG")


def test_a_failed_write_leaves_the_old_file(tmp_path):
    def write_half():
        with whole_file(tmp_path / "a.txt") as scratch:
            scratch.write_text("half")
            raise OSError(28, "No space left on device")

    (tmp_path / "a.txt").write_text("old")
    with pytest.raises(InputError, match="No space"):
        write_half()
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("a.txt", "old")]
