#!/usr/bin/env bash
# Builds kpack-build.exe for Windows into target/windows, with what Wine needs to run it.
set -euo pipefail
cd "$(dirname "$0")/.."
target=x86_64-pc-windows-gnu
output=$PWD/target/windows

source tests/pypi.sh
# conda-forge has no standard library for this target, so Cargo builds one from source.
RUSTC_BOOTSTRAP=1 CARGO_INCREMENTAL=0 CARGO_PROFILE_DEV_DEBUG=false windows_cargo build --quiet --locked -Zbuild-std \
  --target $target --target-dir "$output" --bin kpack-build
cp "$output/$target/debug/kpack-build.exe" "$output"

# Wine 8 lacks this DLL, from which Rust takes its random numbers.
x86_64-w64-mingw32-gcc -shared -x c - -ladvapi32 -o "$output/bcryptprimitives.dll" <<'END'
unsigned char SystemFunction036(void* buffer, unsigned long size);
__declspec(dllexport) int ProcessPrng(void* buffer, unsigned long long size) { return SystemFunction036(buffer, size); }
END
