"""Replaces rocm_kpack/tools/split_python_wheels.py: runs kpack-build with the same arguments."""

import os
import subprocess
import sys


def main() -> int:
    program = os.environ.get("KPACK_BUILD_EXECUTABLE") or "kpack-build"
    try:
        return subprocess.call([program, "rocm", "split_python_wheels", *sys.argv[1:]])
    except OSError as error:
        sys.exit(f"{error}; put kpack-build on PATH, or set KPACK_BUILD_EXECUTABLE")


if __name__ == "__main__":
    sys.exit(main())
