import textwrap

import pytest

import trialwright as tw


@pytest.fixture
def write(tmp_path):
    """Writes a stream, and its data as data.csv, and gives the stream's path."""

    def written(stream, data=None, name="run1.mod"):
        if data is not None:
            text = textwrap.dedent(data).lstrip("\n") if isinstance(data, str) else data.to_csv(index=False)
            (tmp_path / "data.csv").write_text(text)
        (tmp_path / name).write_text(textwrap.dedent(stream).lstrip("\n"), encoding="utf-8")
        return tmp_path / name

    return written


@pytest.fixture
def read(write):
    return lambda stream, data: tw.from_nonmem(write(stream, data))


@pytest.fixture
def converted():
    """The model of a run's Python, run as a user would run the file."""

    def model(run):
        names = {}
        exec(compile(run.python(), "converted.py", "exec"), names)
        (found,) = (value for value in names.values() if isinstance(value, tw.Model))
        return found

    return model
