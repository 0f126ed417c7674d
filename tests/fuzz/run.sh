#!/usr/bin/env bash
# Fuzzes each parser, starting from real files. It needs cargo-fuzz, and the tools of tests/run.sh.
# Usage: run.sh SECONDS [TARGET...]     Make a test of each find, in e2e/bad_input.rs.
set -euo pipefail
cd "$(dirname "$0")/../.."
source tests/pypi.sh
work=$PWD/target/fuzz
seconds=$1
shift
(($#)) || set -- bundle ccob marker archive elf pe resolver

if [[ ! -d $work/corpus ]]; then
  # Small code objects leave more of each input to the headers.
  UNIT_FLAGS=-DTABLE=64 tests/zoo/build.sh "$work/zoo"
  mkdir -p "$work"/corpus/{bundle,ccob,marker,archive,elf,pe,resolver}
  section() { llvm-objcopy-22 --dump-section "$2=/dev/stdout" "$1" /dev/null; }
  section "$work/zoo/uneven-targets/lib/libcase.so" .hip_fatbin | tail -c +25 >"$work/corpus/bundle/plain"
  for version in 2 3; do section "$work/zoo/obj/z$version.o" .hip_fatbin | tail -c +5 >"$work/corpus/ccob/$version"; done
  for case in bfd lld mold relr rdc-mixed patched-newest tiny; do
    for file in "$work/zoo/$case"/*/*; do strip "$file" -o "$work/corpus/elf/$case-${file##*/}"; done
  done
  cp "$work"/zoo/windows/bin/*.{dll,exe} "$work/corpus/pe"
  for compression in none zstd; do
    cargo run --quiet -- pack "$work/zoo/uneven-targets" --quiet --output "$work/$compression" \
      --config <(echo "archive.compression = '$compression'")
    cp "$work/$compression"/lib/kpack/*gfx90a* "$work/corpus/archive/$compression"
  done
  cp "$work"/corpus/archive/* "$work/corpus/resolver"
  section "$work/zstd/lib/libcase.so" .rocm_kpack_ref >"$work/corpus/marker/real"
fi

for target; do
  TMPDIR=/dev/shm cargo fuzz run --fuzz-dir tests/fuzz --target-dir "$work/build" --sanitizer none --debug-assertions \
    "$target" "$work/corpus/$target" -- "-max_total_time=$seconds" -timeout=10 -close_fd_mask=2 "-artifact_prefix=$work/$target-"
done
