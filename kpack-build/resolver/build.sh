#!/usr/bin/env bash
# Builds the resolver's images, which kpack-build embeds, so that any host can pack for any other.
# With --check it only fails unless the images in the repository are what these sources give.
# It needs micromamba and LLVM 22. The Rust release is fixed, since each one gives other bytes.
set -euo pipefail
cd "$(dirname "$0")/../.."
release=1.94.0
toolchain=$PWD/target/tools/rust-$release
[[ -x $toolchain/bin/rustc ]] || micromamba create --quiet --yes --no-deps --prefix "$toolchain" --channel conda-forge \
  "rust=$release" rust-std-{x86_64,aarch64}-unknown-linux-gnu="$release"

for machine in x86_64 aarch64; do
  work=target/resolver/$machine
  mkdir -p "$work"
  # A jump table's targets would need landing pads, and a call through the GOT would need a relocation. Moving
  # code out of loops makes the image larger.
  rustc=(env RUSTC_BOOTSTRAP=1 "$toolchain/bin/rustc" --edition=2024 "--target=$machine-unknown-linux-gnu" -Dwarnings
    -Copt-level=z -Cpanic=abort -Ccodegen-units=1 -Crelocation-model=pie -Cjump-tables=no -Crelro-level=off
    -Zrelax-elf-relocations=yes -Cllvm-args="-disable-licm-promotion -disable-machine-licm" -Cforce-unwind-tables=no
    -L "$work" --out-dir "$work")
  "${rustc[@]}" --crate-type=rlib --crate-name=kpack_wire kpack-build/wire/src/lib.rs
  "${rustc[@]}" --crate-type=rlib --crate-name=kpack_resolver --extern kpack_wire kpack-build/resolver/src/lib.rs
  "${rustc[@]}" --crate-name=image --extern kpack_wire --extern kpack_resolver kpack-build/resolver/image/main.rs \
    -Clto -Clinker=ld.lld-22 -Clinker-flavor=ld -Clink-args="-T kpack-build/resolver/image/image.ld --entry=0 --no-dynamic-linker --icf=all"
  llvm-objcopy-22 --output-target=binary --only-section=.text "$work/image" "$work/image.bin"

  image=kpack-build/resolver-images/$machine.bin
  if [[ ${1-} != --check ]]; then
    install -Dm644 "$work/image.bin" "$image"
  elif ! cmp "$work/image.bin" "$image"; then
    echo "$image is out of date; run kpack-build/resolver/build.sh" >&2
    exit 1
  fi
done

# With this list, a test that needs none of these tools can tell that the images are out of date.
if [[ ${1-} != --check ]]; then
  cd kpack-build
  find resolver/build.sh resolver/image resolver/src wire/src resolver-images/*.bin -type f ! -name tests.rs |
    LC_ALL=C sort | xargs sha256sum >resolver-images/sources.sha256
fi
