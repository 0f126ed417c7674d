#!/usr/bin/env bash
# Rebuilds tree/, the small fat install tree of the README and the tests, from src/.
# It needs Debian's clang-22, clang-tools-22, lld-22 and llvm-22, but no ROCm.
set -euo pipefail
cd "$(dirname "$0")"
PATH=$(llvm-config-22 --bindir):$PATH
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

compile() { # NAME TARGET...
  local name=$1
  shift
  clang++ -w -x hip -std=c++17 -nogpuinc -nogpulib --no-offload-new-driver -O2 -fPIC -cuid="$name" \
    "${@/#/--offload-arch=}" -c "src/$name.hip" -o "$work/$name.o"
}
compile saxpy gfx90a:xnack+ gfx90a:xnack- gfx942 gfx1030 gfx1100 gfx1101 gfx1201
compile exp gfx90a gfx942 gfx1030 gfx11-generic gfx1201
compile tool gfx90a gfx942 gfx1030 gfx1100 gfx1101 gfx1201

# The binaries name the real HIP runtime. Only its name and symbols are needed to link.
clang -shared -fPIC -Wl,-soname,libamdhip64.so.7 ../zoo/hip_stub.c -o "$work/libamdhip64.so"
link=(clang -fuse-ld=lld -s "-Wl,--build-id" -L"$work" -lamdhip64)

rm -rf tree
mkdir -p tree/{bin,include,lib}
"${link[@]}" -shared -Wl,-soname,libsample.so.1 "$work"/{saxpy,exp}.o -o tree/lib/libsample.so.1.0
ln -s libsample.so.1.0 tree/lib/libsample.so.1
ln -s libsample.so.1 tree/lib/libsample.so
"${link[@]}" "$work/tool.o" -Ltree/lib -lsample -Wl,-rpath,\$ORIGIN/../lib -o tree/bin/sample
cp src/sample.h tree/include/
