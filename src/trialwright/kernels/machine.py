"""LLVM IR to machine code for this processor, loaded and ready to call."""

import ctypes
import itertools
import os
import threading
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache

import llvmlite.binding as llvm
import numpy as np

from trialwright.errors import InputError
from trialwright.kernels import storage
from trialwright.kernels.builder import Builder
from trialwright.kernels.threads import share

_SIGNATURE = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_int64, ctypes.c_int64, ctypes.c_void_p)
_LLVM = threading.Lock()  # its context is global
_LIBRARIES = itertools.count()
# LLVM's best allocation of registers takes time that grows faster than the code. Without it, code this long compiles
# over four times sooner, and runs at about half the speed.
_MOST_LINES_OPTIMISED = 80_000
_LEAST_TAPE, MOST_TAPE = 2**18, 2**27  # numbers; past the most, a gradient is NaN


@dataclass(frozen=True)
class Target:
    triple: str
    cpu: str
    features: str = ""


@cache
def host() -> Target:
    return Target(llvm.get_process_triple(), llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten())


def vector_width() -> int:
    """How many numbers the processor works on at once, unless TRIALWRIGHT_WIDTH says otherwise."""
    if (width := os.environ.get("TRIALWRIGHT_WIDTH")) is None:
        return _host_width()
    if width not in ("1", "2", "4", "8"):
        raise InputError(f"TRIALWRIGHT_WIDTH must be 1, 2, 4 or 8, not {width!r}.")
    return int(width)


@cache
def _host_width() -> int:
    features = host().features.split(",")
    return 8 if "+avx512f" in features else 4 if "+avx2" in features else 2


def _target_machine(target: Target, effort: int = 2) -> llvm.TargetMachine:
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    # The small code model reads constants without an extra instruction. It needs JITLink, which Windows lacks.
    model = {"codemodel": "jitdefault"} if "windows" in target.triple else {"codemodel": "small", "reloc": "pic"}
    return llvm.Target.from_triple(target.triple).create_target_machine(
        target.cpu, target.features, opt=effort, **model
    )


@cache
def _linker() -> llvm.LLJIT:
    return llvm.create_lljit_compiler(_target_machine(host()), use_jit_link="windows" not in host().triple)


def object_code(text: str, target: Target) -> bytes:
    """Compiles IR for any processor. The formulas arrive simplified, so few passes are worth their time."""
    machine = _target_machine(target, 2 if text.count("\n") < _MOST_LINES_OPTIMISED else 0)
    module = llvm.parse_assembly(text, context=llvm.create_context())
    module.triple, module.data_layout = machine.triple, str(machine.target_data)
    passes = llvm.create_new_module_pass_manager()
    passes.add_sroa_pass()
    passes.add_aggressive_dce_pass()
    passes.run(module, llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options()))
    return bytes(machine.emit_object(module))


class Kernel:
    """Compiled code. Calls release the GIL, and give the same result on any number of threads."""

    def __init__(self, builder: Builder) -> None:
        self.text, self.width = builder.text(), builder.width
        self._names, self._reserved = tuple(builder.arguments), builder.reserved + builder.overrun
        with _LLVM:
            identity = f"{llvm.llvm_version_info} {host()}\n{self.text}"
            code = storage.remembered(identity, lambda: object_code(self.text, host()))
            # Linking raises an error for a symbol that is missing, where a call to it would crash.
            library = llvm.JITLibraryBuilder().add_object_img(code).add_current_process().export_symbol("kernel")
            self._library = library.link(_linker(), f"kernel{next(_LIBRARIES)}")
        self._function: Callable[..., None] = _SIGNATURE(self._library["kernel"])

    def __call__(self, arguments: Mapping[str, np.ndarray | int], items: int, work: float) -> None:
        """Runs items 0 to `items`. Arrays must be contiguous; `work` is the total in rows."""
        given = [arguments[name] for name in self._names]
        table = (ctypes.c_int64 * len(given))(*[item if isinstance(item, int) else address(item) for item in given])

        def run(begin: int, end: int) -> None:
            room = max(_LEAST_TAPE, _scratch.size - self._reserved)
            while True:
                header, start = _scratch.of(self._reserved + room)
                header[0], header[1] = room, 0
                self._function(table, begin, end, start)
                if not header[1] or room >= MOST_TAPE:
                    return
                room = min(8 * room, MOST_TAPE)

        share(run, items, work)


class _Scratch(threading.local):
    """A thread's working memory. It is kept between calls, since fresh pages cost more than most calls."""

    size = 0

    def of(self, size: int) -> tuple[np.ndarray, int]:
        """At least so many numbers, aligned for any vector, and their address."""
        if size > self.size:
            memory = np.empty(size + 8, dtype=np.int64)
            memory = memory[-address(memory) % 64 // 8 :]
            self.size, self._held = size, (memory, address(memory))
        return self._held


_scratch = _Scratch()


def address(array: np.ndarray) -> int:
    """What a kernel takes in an array's place. Whoever keeps it must keep the array too."""
    if not array.flags.c_contiguous or array.itemsize != 8:
        raise ValueError("A kernel takes contiguous arrays of 8-byte numbers.")
    return array.ctypes.data
