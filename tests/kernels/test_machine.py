import os

import numpy as np
import pytest

import trialwright as tw
from trialwright.estimation.likelihood.formula import formula_of
from trialwright.estimation.likelihood.laplace_kernel import laplace_kernel
from trialwright.estimation.likelihood.mode_kernel import mode_kernel
from trialwright.estimation.likelihood.node_kernel import node_kernel
from trialwright.kernels import storage, threads
from trialwright.kernels.builder import Builder
from trialwright.kernels.machine import Kernel, Target, object_code, vector_width


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("TRIALWRIGHT_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


def test_code_is_made_once(cache):
    assert storage.remembered("a", lambda: b"first") == b"first"
    assert storage.remembered("a", lambda: b"second") == b"first"
    assert storage.remembered("b", lambda: b"third") == b"third"


@pytest.mark.parametrize("damage", [lambda stored: stored[:-1], lambda stored: b"", lambda stored: stored[:-1] + b"?"])
def test_a_damaged_entry_is_made_again(cache, damage):
    storage.remembered("a", lambda: b"first")
    (path,) = cache.iterdir()
    path.write_bytes(damage(path.read_bytes()))
    assert storage.remembered("a", lambda: b"second") == b"second"
    assert storage.remembered("a", lambda: b"third") == b"second"


def test_another_kernels_entry_is_not_taken(cache):
    storage.remembered("a", lambda: b"first")
    (first,) = cache.iterdir()
    storage.remembered("b", lambda: b"second")
    (second,) = set(cache.iterdir()) - {first}
    second.write_bytes(first.read_bytes())
    assert storage.remembered("b", lambda: b"again") == b"again"


def test_a_cache_that_cannot_be_written_costs_nothing_else(cache):
    cache.write_text("a file where the folder should be")
    assert storage.remembered("a", lambda: b"code") == b"code"


def test_a_missing_symbol_is_an_error_and_not_a_crash():
    b = Builder(2)
    b.store(b.call("double", "no_such_function_anywhere", b.load(b.scratch, "double")), b.scratch)
    with pytest.raises(RuntimeError, match=r"materialize|not found"):
        Kernel(b)


@pytest.mark.parametrize(
    ("target", "width", "start"),
    [
        (Target("x86_64-unknown-linux-gnu", "haswell"), 4, b"\x7fELF"),
        (Target("x86_64-unknown-linux-gnu", "x86-64"), 2, b"\x7fELF"),
        (Target("aarch64-unknown-linux-gnu", "neoverse-n1"), 2, b"\x7fELF"),
        (Target("arm64-apple-darwin", "apple-m1"), 2, b"\xcf\xfa\xed\xfe"),
        (Target("x86_64-pc-windows-msvc", "haswell"), 4, b"\x7fELF" if os.name == "nt" else b"\x64\x86"),
    ],
)
def test_kernels_build_for_other_processors(ipss, target, width, start):
    """The first bytes are the magic numbers of ELF, Mach-O and COFF objects."""
    formula = formula_of(ipss.structure)
    for kernel in (
        mode_kernel(formula, width),
        laplace_kernel(formula, width),
        node_kernel(formula, width, width),
    ):
        assert object_code(kernel.text, target).startswith(start)


@pytest.mark.parametrize("items", [1, 2, 7, 1000])
def test_threads_cover_each_item_once(items, monkeypatch):
    monkeypatch.setenv("TRIALWRIGHT_THREADS", "3")
    seen = []
    threads.share(lambda begin, end: seen.extend(range(begin, end)), items, work=1e9)
    assert sorted(seen) == list(range(items))


@pytest.mark.parametrize(
    ("name", "reader"), [("TRIALWRIGHT_WIDTH", vector_width), ("TRIALWRIGHT_THREADS", threads.cores)]
)
def test_a_bad_setting_is_named(name, reader, monkeypatch):
    monkeypatch.setenv(name, "many")
    with pytest.raises(tw.InputError, match=name):
        reader()


def test_a_kernel_refuses_memory_that_it_would_misread():
    b = Builder(2)
    b.store(1.0, b.argument("output"))
    with pytest.raises(ValueError, match="contiguous"):
        Kernel(b)({"output": np.zeros(8)[::2]}, 1, 1)
