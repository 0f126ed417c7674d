#!/usr/bin/env bash
# Builds the resolver's images, which kpack-build embeds, so that any host can pack for any other.
# With --check it only fails unless the images in the repository are what these sources give.
# It needs micromamba and LLVM 22. The Rust release is fixed, since each one gives other bytes.
set -euo pipefail
cd "$(dirname "$0")/../.."
release=1.94.0
toolchain=$PWD/target/tools/rust-$release
[[ -d $toolchain/lib/rustlib/x86_64-pc-windows-msvc ]] || micromamba create --quiet --yes --no-deps --prefix "$toolchain" --channel conda-forge \
  "rust=$release" rust-std-{{x86_64,aarch64}-unknown-linux-gnu,x86_64-pc-windows-msvc}="$release"

compile() { # TARGET [FLAGS OF THE LINK]
  work=target/resolver/$1
  mkdir -p "$work"
  # A jump table's targets would need landing pads, and a call through the GOT would need a relocation. Moving
  # code out of loops makes the image larger.
  rustc=(env RUSTC_BOOTSTRAP=1 "$toolchain/bin/rustc" --edition=2024 "--target=$1" -Dwarnings
    -Copt-level=z -Cpanic=abort -Ccodegen-units=1 -Cjump-tables=no
    -Cllvm-args="-disable-licm-promotion -disable-machine-licm" -L "$work" --out-dir "$work")
  [[ $1 != *linux* ]] || rustc+=(-Crelocation-model=pie -Crelro-level=off -Zrelax-elf-relocations=yes -Cforce-unwind-tables=no)
  "${rustc[@]}" --crate-type=rlib --crate-name=kpack_wire kpack-build/wire/src/lib.rs
  "${rustc[@]}" --crate-type=rlib --crate-name=kpack_resolver --extern kpack_wire kpack-build/resolver/src/lib.rs
  "${rustc[@]}" --crate-name=image --extern kpack_wire --extern kpack_resolver kpack-build/resolver/image/main.rs -Clto "${@:2}"
}

mode=${1-}
deliver() { # FILE NAME
  image=kpack-build/resolver-images/$2
  if [[ $mode != --check ]]; then
    install -Dm644 "$1" "$image"
  elif ! cmp "$1" "$image"; then
    echo "$image is out of date; run kpack-build/resolver/build.sh" >&2
    exit 1
  fi
}

for machine in x86_64 aarch64; do
  compile "$machine-unknown-linux-gnu" -Clinker=ld.lld-22 -Clinker-flavor=ld \
    -Clink-args="-T kpack-build/resolver/image/image.ld --entry=0 --no-dynamic-linker --icf=all"
  llvm-objcopy-22 --output-target=binary --only-section=.text "$work/image" "$work/image.bin"
  deliver "$work/image.bin" "$machine.bin"
done

# This image is a whole PE, with one section each for code and constants, for imports and variables, and for unwind data.
compile x86_64-pc-windows-msvc -Clinker=lld-link-22 -Clink-args="/nodefaultlib /entry:entry /subsystem:console \
  /debug:none /timestamp:0 /opt:ref,icf /merge:.rdata=.text /merge:.idata=.data"
if llvm-readobj-22 --coff-basereloc "$work/image.exe" | grep -q DIR64; then
  echo "the resolver must have no relocation" >&2
  exit 1
fi
deliver "$work/image.exe" windows.bin

# With this list, a test that needs none of these tools can tell that the images are out of date.
if [[ $mode != --check ]]; then
  cd kpack-build
  find resolver/build.sh resolver/image resolver/src wire/src resolver-images/*.bin -type f ! -name tests.rs |
    LC_ALL=C sort | xargs sha256sum >resolver-images/sources.sha256
fi
