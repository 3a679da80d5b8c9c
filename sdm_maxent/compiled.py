"""Plain loops as machine code, without the cost of starting numba.

numba takes most of a second to start, which is half of a small run. So it runs only the first time
that a kernel is used on a machine. The code that it makes is kept in a file, which later processes
load in a few milliseconds. A kernel runs without the GIL.
"""

import ctypes
import hashlib
import os
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache, partial, wraps
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any, ParamSpec

import numpy as np

from sdm_maxent.errors import InputError
from sdm_maxent.files import replacing
from sdm_maxent.progress import listener

Arguments = ParamSpec("Arguments")
Kinds = tuple[tuple[str, int], ...]  # each argument's dtype and dimensions; a number has none

unsigned = np.uint64  # in a kernel, a signed index is checked for counting from the end

COMPILING = "Compiling for this computer, only once"
_ENTRY, _DIGEST_BYTES = "entry", 32
_RUNTIME = "Py", "_Py", "numba_", "NRT_"
_lock = threading.Lock()
_loaded: dict[tuple[Any, Kinds], Any] = {}


def kernel(loops: Callable[Arguments, None], any_order: bool = False) -> Callable[Arguments, None]:
    """Compile a function of C-contiguous arrays and numbers, which writes its results in place.

    It may call plain functions, but cannot allocate or raise, and no index is checked. With
    `any_order`, sums are added in the order that suits the processor.
    """

    @wraps(loops)
    def call(*arguments: Any, **_: Any) -> None:
        kinds, flat = [], list[Any]()
        for each in arguments:
            if isinstance(each, np.ndarray):
                assert each.ndim and each.flags.c_contiguous and each.dtype.isnative
                kinds.append((each.dtype.char, each.ndim))
                flat += each.ctypes.data, *each.shape
            else:
                is_float = isinstance(each, float | np.floating)
                kinds.append(("d" if is_float else "q", 0))
                flat.append(each if is_float else int(each))
        if (key := (loops, tuple(kinds))) not in _loaded:
            with _lock:
                _loaded[key] = _loaded.get(key) or _load(*key, any_order)
        if not _loaded[key](*flat):
            raise RuntimeError(f"The kernel {loops.__name__} failed.")

    return call


summing_kernel = partial(kernel, any_order=True)


def _load(loops: Any, kinds: Kinds, any_order: bool) -> Any:
    import llvmlite
    import llvmlite.binding as llvm

    about = [*_described(loops), kinds, any_order, llvmlite.__version__, _processor()]
    key = hashlib.sha256(repr(about).encode() + Path(__file__).read_bytes()).hexdigest()
    paths = [folder / f"{loops.__name__.strip('_')}-{key[:24]}.kernel" for folder in _folders()]
    if not (code := _kept(paths)):
        tell = listener.get()
        tell(COMPILING, 0, 1)
        _keep(code := _object_code(_compile(loops, kinds, any_order)), paths)
        tell(COMPILING, 1, 1)
    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), _machine())
    engine.add_object_file(llvm.ObjectFileRef.from_data(code))
    engine.finalize_object()
    numbers: dict[str, Any] = {"d": ctypes.c_double, "q": ctypes.c_int64}
    types = [
        each
        for dtype, rank in kinds
        for each in ([ctypes.c_void_p] + [ctypes.c_int64] * rank if rank else [numbers[dtype]])
    ]
    function: Any = ctypes.CFUNCTYPE(ctypes.c_int64, *types)(engine.get_function_address(_ENTRY))
    function.engine = engine  # which owns the code's memory
    return function


def _used(function: Any) -> Iterator[Any]:
    """The constants and functions that a function names, and those that they name."""
    for name in function.__code__.co_names:
        if not isinstance(value := function.__globals__.get(name), ModuleType):
            yield value
        if isinstance(value, FunctionType):
            yield from _used(value)


def _described(loops: Any) -> Iterator[Any]:
    for each in (loops, *_used(loops)):
        code = getattr(each, "__code__", None)
        yield (code.co_code, code.co_consts, code.co_names) if code else each


def _compile(loops: Any, kinds: Kinds, any_order: bool) -> Any:
    import numba

    # NaN keeps its meaning either way.
    fastmath = {"reassoc", "contract", "nsz"} if any_order else False
    options: dict[str, Any] = {"error_model": "numpy", "fastmath": fastmath}
    inlined: dict[str, Any] = options | {
        "forceinline": True,
        "no_cpython_wrapper": True,
        "no_cfunc_wrapper": True,
    }

    def jitted(function: Any, **more: Any) -> Any:
        named = {name: function.__globals__.get(name) for name in function.__code__.co_names}
        helpers = {name: jitted(f) for name, f in named.items() if isinstance(f, FunctionType)}
        copy = FunctionType(function.__code__, function.__globals__ | helpers)
        return numba.njit(copy, **inlined | more)

    # An array crosses as its address and its shape, and is put together again on the other side.
    types, names, arguments = [], [], []
    for number, (dtype, rank) in enumerate(kinds):
        element, name = numba.from_dtype(np.dtype(dtype)), f"a{number}"
        shape = [f"{name}_{axis}" for axis in range(rank)]
        types += [numba.types.CPointer(element) if rank else element, *[numba.int64] * rank]
        names += [name, *shape]
        arguments.append(f"carray({name}, ({', '.join(shape)},))" if rank else name)
    scope = {"loops": jitted(loops, inline="always"), "carray": numba.carray, "__name__": __name__}
    exec(f"def entry({', '.join(names)}): loops({', '.join(arguments)}); return 1", scope)
    return numba.cfunc(numba.int64(*types), **options)(scope["entry"])


def _object_code(compiled: Any) -> bytes:
    """It stands alone. What it would call in numba or Python to report an error does nothing."""
    import llvmlite.binding as llvm

    module = llvm.parse_assembly(compiled.inspect_llvm())
    module.get_function(compiled.native_name).name = _ENTRY
    for values, blank in (
        (module.functions, 'define void @"{}"() {{ ret void }}'),
        (module.global_variables, '@"{}" = global i8 0'),
    ):
        names = [each.name for each in values if each.is_declaration]
        blanks = (blank.format(name) for name in names if name.startswith(_RUNTIME))
        module.link_in(llvm.parse_assembly("\n".join(blanks)))
    return _machine().emit_object(module)


@cache
def _processor() -> tuple[str, str, str]:
    import llvmlite.binding as llvm

    features = ""
    with suppress(RuntimeError):  # some systems do not tell
        features = llvm.get_host_cpu_features().flatten()
    return llvm.get_process_triple(), llvm.get_host_cpu_name(), features


def _machine() -> Any:
    """As numba sets it up."""
    import llvmlite.binding as llvm

    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    triple, name, features = _processor()
    target = llvm.Target.from_triple(triple)
    reloc = {"x86": "static", "ppc": "pic"}.get(target.name[:3], "default")
    return target.create_target_machine(name, features, 3, reloc, "jitdefault", jit=True)


def _folders() -> Iterator[Path]:
    """Never a shared temporary folder, in which another user could leave code for us to run."""
    if chosen := os.environ.get("NUMBA_CACHE_DIR"):
        yield Path(chosen)
    yield Path(__file__).with_name("__pycache__")
    with suppress(RuntimeError):  # an account may have no home
        own = os.environ.get("LOCALAPPDATA" if sys.platform == "win32" else "XDG_CACHE_HOME")
        yield Path(own or Path.home() / ".cache", "sdm-maxent")


def _kept(paths: list[Path]) -> bytes | None:
    for path in paths:
        with suppress(OSError):
            kept = path.read_bytes()
            if hashlib.sha256(code := kept[_DIGEST_BYTES:]).digest() == kept[:_DIGEST_BYTES]:
                return code
    return None


def _keep(code: bytes, paths: list[Path]) -> None:
    """In the first place that allows it. With none, each process compiles for itself."""
    for path in paths:
        with suppress(OSError, InputError):
            path.parent.mkdir(parents=True, exist_ok=True)
            with replacing(path) as draft:
                draft.write_bytes(hashlib.sha256(code).digest() + code)
            return
