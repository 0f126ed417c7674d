#!/usr/bin/env bash
# Builds small programs, splits them, launches their kernels and checks the numbers. `tests/run.sh launch` runs it.
#   ROCM_PATH          a prefix whose lib has libamdhip64.so, unless the system has it
#   KPACK_GPU_RUNNER   a command prefix for each launch, such as a simulator's; without it, this needs a GPU
# A case whose fat original does not run on this HIP proves nothing, and is skipped.
set -euo pipefail
src=$(cd "$(dirname "$0")" && pwd)
cargo build --quiet --manifest-path "$src/../../Cargo.toml" --bin kpack-build
PATH=${CARGO_TARGET_DIR:-$src/../../target}/debug:$(llvm-config-22 --bindir):$PATH
work=$(mktemp -d) && cd "$work"
trap 'rm -rf "$work"' EXIT
read -ra runner <<<"${KPACK_GPU_RUNNER-}"
hip=(${ROCM_PATH:+"-L$ROCM_PATH/lib" "-Wl,-rpath,$ROCM_PATH/lib"} "-Wl,--allow-shlib-undefined" -lamdhip64)
# HIP 6 reads no later version.
export COMPRESSED_BUNDLE_FORMAT_VERSION=2

clang -c "$src/driver.c" && clang -rdynamic driver.o "${hip[@]}" -o driver
gpu=$("${runner[@]}" ./driver) || { echo "HIP finds no GPU" >&2 && exit 1; }
echo "Launching on $gpu"

unit() { # NUMBER "TARGETS" [FLAGS]
  # shellcheck disable=SC2046,SC2086
  clang++ -w -x hip -nogpuinc -nogpulib --no-offload-new-driver -O1 -g -fPIC -mcode-object-version=${version:-4} "-DUNIT=$1" \
    $(printf -- '--offload-arch=%s ' $2) "${@:3}" -c "$src/unit.hip" -o "$1.o"
}
link() { # [INPUTS AND FLAGS]
  rm -rf fat && mkdir -p fat/bin fat/lib
  clang++ -w -rdynamic driver.o "$@" "${hip[@]}" -o fat/bin/app
  clang++ -w -shared "$@" "${hip[@]}" -o fat/lib/libcase.so
}

failed=0 passed=0
launch() { "${runner[@]}" "${@//TREE/$tree}" 2>errors || true; }
check() { # NAME EXPECTED COMMAND...     It runs in `fat`, and in what $make makes of that in `out`.
  local printed
  [[ $(tree=fat launch "${@:3}") == "$2" ]] || { echo "skipped  $1: the fat original does not run on this HIP" && return; }
  rm -rf out parts .kpack-record* && eval "${make:-kpack-build pack fat --output out --strict}" >/dev/null
  printed=$(tree=out launch "${@:3}")
  if [[ $printed == "$2" ]]; then
    echo "ok       $1" && passed=$((passed + 1))
  else
    echo "FAILED   $1: printed '$printed', not '$2'" && cat errors && failed=1
  fi
}

# A unit's sum is 28 times the number of the unit whose function it calls, and 800.
other=gfx1030 && [[ $gpu != "$other" ]] || other=gfx1100
both="$gpu $other"
app=(TREE/bin/app run_1 run_2)
unit 1 "$both" && unit 2 "$both" && link 1.o 2.o
check "several units, with device variables" "828;856;" "${app[@]}"
check "dlopen, dlclose and dlopen again" "828;856;" ./driver TREE/lib/libcase.so run_1 close TREE/lib/libcase.so run_2
make="kpack-build split fat --output parts --strict; mkdir out; cp -a parts/host/. parts/$gpu/. out" \
  check "one family installed" "828;856;" "${app[@]}"
make="kpack-build pack fat --output parts --strict; kpack-build unpack parts --output out" check "unpacked" "828;856;" "${app[@]}"
printf '%s\n' "families.both = ['$gpu', '$other']" "archive.compression = 'zstd'" >shared.toml
for flags in "--debug strip" "--debug separate" "--config shared.toml" "--config shared.toml --debug strip"; do
  make="kpack-build pack fat --output out --strict $flags" check "pack $flags" "828;856;" "${app[@]}"
done
for flags in "" "--debug strip"; do
  make="kpack-build prune fat --output out --targets $gpu $flags" check "prune $flags" "828;856;" "${app[@]}"
done

unit 1 "$both" -DMANAGED && link 1.o 2.o
check "a managed variable" "8828;856;" "${app[@]}"

unit 1 "$both" --offload-compress && link 1.o 2.o
check "compressed code" "828;856;" "${app[@]}"
make="kpack-build prune fat --output out --targets $gpu" check "compressed code, pruned" "828;856;" "${app[@]}"

# Only the processors before gfx10 have xnack.
variants="gfx90a" && [[ $gpu != gfx9* ]] || variants=$gpu
unit 1 "$variants:xnack+ $variants:xnack- $([[ $variants == "$gpu" ]] || echo "$gpu")" && link 1.o 2.o
check "xnack variants" "828;856;" "${app[@]}"

version=6 unit 1 "gfx9-generic gfx9-4-generic gfx10-1-generic gfx10-3-generic gfx11-generic gfx12-generic" && link 1.o 2.o
check "generic code" "828;856;" "${app[@]}"

unit 1 "$both" -fgpu-rdc -DCALLS=2 && unit 2 "$both" -fgpu-rdc
link --no-offload-new-driver -fgpu-rdc --hip-link -no-hip-rt -nogpulib "--offload-arch=$gpu" "--offload-arch=$other" 1.o 2.o
check "rdc" "856;856;" "${app[@]}"

((passed > 0 && !failed))
