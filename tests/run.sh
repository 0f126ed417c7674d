#!/usr/bin/env bash
# Installs the tools that the tests need, on Debian, and runs every test.
# Arguments go to the test runner: `tests/run.sh zoo` runs only those tests.
# `tests/run.sh launch` launches kernels instead, which needs a GPU; see launch/run.sh.
set -euo pipefail
cd "$(dirname "$0")/.."

packages=(
  build-essential clang-22 clang-tools-22 libclang-rt-22-dev lld-22 llvm-22 mold
  acl attr libcap2-bin proot
  dwz elfutils gdb patchelf
  binutils-aarch64-linux-gnu libstdc++-12-dev-arm64-cross qemu-user
  cmake ninja-build hipcc libamdhip64-dev rocm-device-libs debhelper fakeroot file lintian rocm-cmake rpm cpio git man-db
  g++-mingw-w64-x86-64-win32 nsis osslsigncode wine wine64
  libamd-comgr-dev pkgconf valgrind
  busybox curl pigz wget xz-utils
  python3-dev python3-venv shellcheck time unzip zstd
)
installed=$(dpkg-query -W -f '${db:Status-Abbrev}\n' "${packages[@]}" 2>/dev/null | grep -c '^ii' || true)
if ((installed < ${#packages[@]})); then
  as_root=(env DEBIAN_FRONTEND=noninteractive)
  ((EUID == 0)) || as_root=(sudo "${as_root[@]}")
  "${as_root[@]}" apt-get update -qq
  "${as_root[@]}" apt-get install -y -qq --no-install-recommends "${packages[@]}"
fi

# shellcheck source=tests/pypi.sh
source tests/pypi.sh
from_pypi patchelf-newest patchelf patchelf
from_pypi cmake-3.21 cmake 'cmake==3.21.*'
from_pypi cmake-4 cmake 'cmake==4.*'
from_pypi maturin maturin maturin
from_pypi uv uv uv
from_pypi uv-0.4 uv 'uv==0.4.*'
from_pypi poetry poetry poetry
from_pypi pdm pdm pdm 'hishel<2'
from_pypi twine twine twine
from_pypi wheel wheel wheel
from_pypi auditwheel auditwheel auditwheel
from_pypi delvewheel delvewheel delvewheel
from_pypi pex pex pex
from_pypi pyinstaller pyinstaller pyinstaller
from_conda rattler-build
from_conda pwsh powershell
tests/windows.sh
# The tests build offline, and maturin asks for the crates of every platform.
cargo fetch --locked

[[ ${1-} != launch ]] || exec tests/launch/run.sh
# Some tests wait for a build that they share, and others use the cores meanwhile.
export RUST_TEST_THREADS=${RUST_TEST_THREADS:-$(($(nproc) + 2))}
cargo test --workspace --locked --no-fail-fast -- --include-ignored "$@"
