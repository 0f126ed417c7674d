#!/usr/bin/env bash
# Builds small programs, splits them, launches their kernels and checks the numbers. `tests/run.sh launch` runs it.
#   ROCM_PATH          a prefix whose lib has libamdhip64.so, unless the system has it
#   KPACK_GPU_RUNNER   a command prefix for each launch, such as a simulator's; without it, this needs a GPU
# A case whose fat original does not run on this HIP proves nothing, and is skipped. If the first two GPUs differ,
# the cases for two kinds run in place of the others. ROCR_VISIBLE_DEVICES then chooses one GPU for those.
set -euo pipefail
shopt -s extglob
src=$(cd "$(dirname "$0")" && pwd)
cargo build --quiet --manifest-path "$src/../../Cargo.toml" --bin kpack-build
PATH=${CARGO_TARGET_DIR:-$src/../../target}/debug:$(llvm-config-22 --bindir):$PATH
work=$(mktemp -d) && cd "$work"
trap 'rm -rf "$work"' EXIT
read -ra runner <<<"${KPACK_GPU_RUNNER-}"
hip=(${ROCM_PATH:+"-L$ROCM_PATH/lib" "-Wl,-rpath,$ROCM_PATH/lib"} "-Wl,--allow-shlib-undefined" -lamdhip64)
# HIP 6 reads no later version.
export COMPRESSED_BUNDLE_FORMAT_VERSION=2

# comgr's cache stays on, and all the cases share it.
export XDG_CACHE_HOME=$work/cache

clang -c "$src/driver.c" && clang -rdynamic driver.o "${hip[@]}" -o driver
mapfile -t gpus < <("${runner[@]}" ./driver | grep ^gfx)
gpu=${gpus[0]:?HIP finds no GPU}
echo "Launching on ${gpus[*]}"

# The resolver makes its own system calls, so it does not see the sysfs that a simulator makes up.
nodes=sys/devices/virtual/kfd/kfd/topology/nodes
if [[ ! -d /$nodes ]]; then
  export ROCM_KPACK_SYSROOT=$work/machine
  for at in "${!gpus[@]}"; do
    digits=${gpus[at]#gfx} node=machine/$nodes/$((at + 1))
    mkdir -p "$node"
    printf 'simd_count 4\ngfx_target_version %d%02d%02d\n' "${digits%??}" "0x${digits: -2:1}" "0x${digits: -1}" >"$node/properties"
  done
fi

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
runs_fat() { [[ $(tree=fat launch "${@:2}") == "$1" ]]; } # EXPECTED COMMAND...
skip() { echo "skipped  $1: ${2:-the fat original does not run on this HIP}"; }
expect() { # NAME PATTERN COMMAND...     It runs in what $make makes of `fat` in `out`, and must print any $hint.
  local printed
  rm -rf out parts .kpack-record* && eval "${make:-kpack-build pack fat --output out --strict}" >/dev/null
  printed=$(tree=out launch "${@:3}")
  # shellcheck disable=SC2053
  if [[ $printed == $2 && $(grep '^kpack:' errors || true) == ${hint:+*}${hint-} ]]; then
    echo "ok       $1" && passed=$((passed + 1))
  else
    echo "FAILED   $1: printed '$printed', not '$2'" && cat errors && failed=1
  fi
}
check() { if runs_fat "${@:2}"; then expect "$@"; else skip "$1"; fi; }
install() { # "PACKAGES" [FLAGS]
  local package
  kpack-build split fat --output parts --strict "${@:2}" && mkdir out
  for package in host $1; do cp -a "parts/$package/." out; done
}
missing() { echo "has no GPU code installed for $1; install its device package \`$1\`"; }

# A launch on a GPU without code must fail, and leave the other GPU working.
two_kinds() { # FIRST SECOND
  local form
  unit 1 "$1 $2" && link 1.o
  for form in "${forms[@]}"; do
    make="install '$1 $2' --config $form.toml" check "two kinds, $form" "828;828;" TREE/bin/app 0 run_1 1 run_1
    make="install $2 --config $form.toml" hint=$(missing "$1") \
      expect "two kinds, $form, the first without its package" "828;-1;828;" TREE/bin/app 1 run_1 0 run_1 1 run_1
    make="install $1 --config $form.toml" hint=$(missing "$2") \
      expect "two kinds, $form, the second without its package" "828;-1;828;" TREE/bin/app 0 run_1 1 run_1 0 run_1
  done
  unit 1 "$2" && link 1.o
  expect "two kinds, built only for the second" "828;" TREE/bin/app 1 run_1
  unit 1 "$1 $2" -DMANAGED && link 1.o
  if runs_fat "8828;" TREE/bin/app 1 run_1; then
    make="install $2" hint=$(missing "$1") expect "two kinds, a managed variable" "8828;" TREE/bin/app 1 run_1
  else
    skip "two kinds, a managed variable"
  fi
}

# A unit's sum is 28 times the number of the unit whose function it calls, and 800.
other=gfx1030 && [[ $gpu != "$other" ]] || other=gfx1100
both="$gpu $other"
app=(TREE/bin/app run_1 run_2)

# Only a HIP that runs clang's compressed bundles can run ours.
unit 1 "$both" --offload-compress && unit 2 "$both" --offload-compress && link 1.o 2.o
echo "archive.compression = 'none'" >plain.toml
echo "archive.compression = 'zstd'" >zstd.toml
forms=(plain)
if runs_fat "828;856;" "${app[@]}"; then forms+=(zstd); else skip "compressed code"; fi

if [[ ${gpus[1]-$gpu} != "$gpu" ]]; then
  two_kinds "$gpu" "${gpus[1]}"
  exit $((passed == 0 || failed))
fi

if [[ ${forms[*]} == *zstd ]]; then
  check "compressed code" "828;856;" "${app[@]}"
  make="install $gpu" check "compressed code, one family installed" "828;856;" "${app[@]}"
  make="kpack-build prune fat --output out --targets $gpu" check "compressed code, pruned" "828;856;" "${app[@]}"
fi
unit 2 "$both" && link 1.o 2.o
check "a compressed and a plain bundle" "828;856;" "${app[@]}"

unit 1 "$both" && link 1.o 2.o
check "several units, with device variables" "828;856;" "${app[@]}"
check "dlopen, dlclose and dlopen again" "828;856;" ./driver TREE/lib/libcase.so run_1 close TREE/lib/libcase.so run_2
make="install $gpu" check "one family installed" "828;856;" "${app[@]}"
make="install $other" hint=$(missing "$gpu") expect "a missing package" "@(-1;-1;|)" "${app[@]}"
make="kpack-build pack fat --output parts --strict; kpack-build unpack parts --output out" check "unpacked" "828;856;" "${app[@]}"
for form in "${forms[@]}"; do
  { cat "$form.toml" && echo "families.both = ['$gpu', '$other']"; } >"$form-family.toml"
  for flags in "$form.toml --debug separate" "$form.toml --assume-runtime --compat" "$form-family.toml" "$form-family.toml --debug strip"; do
    make="kpack-build pack fat --output out --strict --config $flags" check "pack --config $flags" "828;856;" "${app[@]}"
  done
done
for flags in "" "--debug strip"; do
  make="kpack-build prune fat --output out --targets $gpu $flags" check "prune $flags" "828;856;" "${app[@]}"
done
for packages in "$gpu" "$both"; do
  HIP_ALWAYS_USE_NEW_COMGR_UNBUNDLING_ACTION=1 make="install '$packages'" \
    check "comgr's new unbundling, with $packages" "828;856;" "${app[@]}"
done

# Each rebuild must run its own kernel, and not one from comgr's cache.
for build in {101..106}; do
  sum="$((828 + 8 * build));"
  unit 1 "$both" "-DBUILD=$build" -g0 -cuid=1 && link 1.o
  for form in "${forms[@]}"; do
    for packages in "$gpu" "$both"; do
      make="install '$packages' --config $form.toml" expect "rebuild $build, $form, with $packages" "$sum" TREE/bin/app run_1
    done
  done
  if [[ ${forms[*]} == *zstd ]]; then
    unit 1 "$both" "-DBUILD=$build" -g0 -cuid=1 --offload-compress && link 1.o
    make="kpack-build prune fat --output out --targets $gpu" expect "rebuild $build, pruned" "$sum" TREE/bin/app run_1
  fi
done

unit 1 "$both" -DMANAGED && link 1.o 2.o
check "a managed variable" "8828;856;" "${app[@]}"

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
