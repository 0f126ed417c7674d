"""Scaled vector addition on AMD GPUs."""

import ctypes
from pathlib import Path

_library = ctypes.CDLL(str(Path(__file__).with_name("libsaxpy.so")))
_library.saxpy.argtypes = [
    ctypes.c_float,
    ctypes.c_void_p,
    ctypes.c_void_p,
    ctypes.c_uint,
]


def saxpy(a: float, x: int, y: int, count: int) -> None:
    """Adds `a * x` to `y`. Both are the addresses of `count` floats on the GPU."""
    error = _library.saxpy(a, x, y, count)
    if error:
        raise RuntimeError(f"HIP error {error}")
