#!/usr/bin/env bash
# Builds small real HIP fat binaries, one tree per case, with no ROCm and no GPU.
# Usage: build.sh OUT      tests/run.sh installs the tools. e2e/zoo.rs says what each case shows.
set -euo pipefail
src=$(cd "$(dirname "$0")" && pwd)
mkdir -p "$1/obj" && cd "$1" && out=$PWD && cd obj
PATH=$(llvm-config-22 --bindir):$PATH

unit() { # OBJECT UNIT "TARGETS" [FLAGS]
  local object=$1 name=$2 targets=$3; shift 3
  # shellcheck disable=SC2046,SC2086
  clang++ -w -x hip -nogpuinc -nogpulib --no-offload-new-driver -O1 -DUNIT="$name" \
    $(printf -- '--offload-arch=%s ' $targets) ${UNIT_FLAGS-} "$@" -c "$src/unit.hip" -o "$object"
}
link() { # CASE/FILE [INPUTS AND FLAGS]
  local file=$out/$1; shift
  mkdir -p "$(dirname "$file")"
  clang++ -w -fuse-ld=lld -Wl,--build-id "$@" -L. -lhip_stub -o "$file"
}
library() { local name=$1; shift; link "$name/lib/libcase.so" -shared lib.o "$@"; }

both="gfx90a gfx1100"
clang -shared -fPIC "$src/hip_stub.c" -o libhip_stub.so
ln -s libhip_stub.so libhip_stub-0123abcd.so
clang -w -shared -fPIC "$src/fault.c" -o fault.so
clang "$src/load.c" -o load
clang++ -fsanitize=address -x c "$src/load.c" -o load-asan
clang++ -gdwarf-4 -fPIC -c "$src/main.cpp" -o main.o
clang++ -gdwarf-4 -fPIC -DLIBRARY -c "$src/main.cpp" -o lib.o
unit a.o a "$both" -fPIC
unit b.o b "$both" -fPIC

for ld in bfd gold lld mold; do
  library "$ld" a.o b.o -fuse-ld="$ld"
  link "$ld/bin/pie" main.o a.o b.o -pie -fuse-ld="$ld"
  link "$ld/bin/fixed" main.o a.o b.o -no-pie -fuse-ld="$ld"
done
for n in $(seq 40); do echo "int exported_$n(void) { return $n; }"; done >exported.c
clang -fPIC -c exported.c
link exported/bin/fixed main.o exported.o a.o b.o -no-pie -rdynamic
library exported exported.o a.o b.o -Wl,-soname,libcase.so
mkdir -p "$out"/gcc/{bin,lib}
gcc=(g++ exported.o a.o b.o -L. -lhip_stub "-Wl,--build-id,-z,ibt,-rpath,/opt/rocm/lib")
"${gcc[@]}" lib.o -shared -Wl,-soname,libcase.so -o "$out/gcc/lib/libcase.so"
"${gcc[@]}" main.o -rdynamic -pie -o "$out/gcc/bin/pie"
"${gcc[@]}" main.o -rdynamic -no-pie -o "$out/gcc/bin/fixed"
mkdir -p "$out/static/bin"
clang++ -w -static main.o a.o b.o -x c "$src/hip_stub.c" -o "$out/static/bin/fixed"
library relr a.o b.o -Wl,-z,pack-relative-relocs
library one-segment a.o b.o -fuse-ld=bfd -Wl,-z,noseparate-code
library pages-64k a.o b.o -Wl,-z,max-page-size=65536
library patched a.o b.o -fuse-ld=bfd
long_rpath=\$ORIGIN/../a/path/long/enough/to/need/a/new/segment
patchelf --set-rpath "$long_rpath" "$out/patched/lib/libcase.so"
library patched-newest a.o b.o -fuse-ld=bfd
for kind in pie no-pie; do
  link "patched/bin/$kind" main.o a.o b.o "-$kind" -fuse-ld=bfd
  link "patched-newest/bin/$kind" main.o a.o b.o "-$kind" -fuse-ld=bfd
done
for file in "$out"/patched/bin/*; do patchelf --set-rpath "$long_rpath" "$file"; done
mkdir -p "$out/patched-fixed/bin" && mv "$out"/patched{,-fixed}/bin/no-pie
for file in "$out"/patched-newest/*/*; do patchelf-newest --set-rpath "$long_rpath" "$file"; done
library sysv-hash a.o b.o -fuse-ld=bfd -Wl,--hash-style=sysv
link emit-relocs/bin/pie main.o a.o b.o -pie -Wl,--emit-relocs

unit x.o x "gfx90a:xnack+ gfx90a:xnack- gfx942" -fPIC
unit s.o s "gfx90a:sramecc+ gfx90a:sramecc-" -fPIC
library uneven-targets a.o x.o s.o
unit g.o g "gfx11-generic gfx9-4-generic" -fPIC
library generic a.o g.o
unit n.o n gfx942 -fPIC
unit f.o f "gfx9-4-generic:xnack+ gfx9-4-generic:xnack-" -fPIC
library generic-features n.o f.o

for n in c d; do unit "rdc-$n.o" "$n" "$both" -fPIC -fgpu-rdc; done
rdc=(--no-offload-new-driver -fgpu-rdc --hip-link -no-hip-rt -nogpulib --offload-arch=gfx90a --offload-arch=gfx1100)
library rdc "${rdc[@]}" rdc-c.o rdc-d.o
library rdc-mixed "${rdc[@]}" rdc-c.o rdc-d.o a.o
for n in e f; do unit "new-$n.o" "$n" "$both" -fPIC -fgpu-rdc --offload-new-driver; done
library rdc-new-driver "${rdc[@]}" --offload-new-driver new-e.o new-f.o

for v in 2 3; do COMPRESSED_BUNDLE_FORMAT_VERSION=$v unit "z$v.o" "z$v" "$both" -fPIC --offload-compress; done
library compressed z2.o a.o z3.o
library tiny z3.o
unit m.o m "$both" -fPIC '-DTEXT="__CLANG_OFFLOAD_BUNDLE__ CCOB"'
library magic-in-payload m.o a.o
unit asan.o asan "$both" -fPIC -Xarch_host -fsanitize=address
library asan asan.o a.o

for n in p q; do unit "dwarf-$n.o" "$n" "$both gfx1101" -fPIC -gdwarf-4; done
library gpu-debug dwarf-p.o dwarf-q.o

library debug-file a.o b.o
objcopy --only-keep-debug "$out/debug-file/lib/libcase.so" "$out/debug-file/lib/libcase.so.debug"
library links a.o b.o
(cd "$out/links" && mkdir -p deep/er empty && ln lib/libcase.so deep/er/hard.so &&
  ln -s libcase.so lib/libcase.so.1 && ln -s lib lib64 && ln -s gone lib/dangling)

unit arm.o arm "$both" -fPIC --target=aarch64-linux-gnu
unit arm2.o arm2 "$both" -fPIC --target=aarch64-linux-gnu
arm=(clang++ -w --target=aarch64-linux-gnu -gdwarf-4 -fPIC "-Wl,--build-id")
mkdir -p aarch64 "$out"/aarch64/{bin,lib}
"${arm[@]}" -shared -x c "$src/hip_stub.c" -o aarch64/libhip_stub.so
ln -s libhip_stub.so aarch64/libhip_stub-0123abcd.so
"${arm[@]}" -x c "$src/load.c" -o aarch64/load
arm+=("$src/main.cpp" arm.o arm2.o -Laarch64 -lhip_stub)
"${arm[@]}" -fuse-ld=lld -shared -DLIBRARY -o "$out/aarch64/lib/libcase.so"
"${arm[@]}" -fuse-ld=bfd -pie -o "$out/aarch64/bin/pie"
"${arm[@]}" -fuse-ld=lld -no-pie -o "$out/aarch64/bin/fixed"

# Windows: a program and DLLs with no C runtime, and a stand-in HIP DLL.
mkdir -p windows "$out"/windows/bin
win=(clang -w --target=x86_64-pc-windows-msvc -O1 -fno-builtin -gcodeview -g -c)
win_link=(lld-link /nologo /nodefaultlib /opt:noref /ignore:4210 /subsystem:console windows/kernel32.lib)
printf '%s\n' 'LIBRARY kernel32.dll' EXPORTS GetStdHandle WriteFile ExitProcess LoadLibraryA VirtualAlloc >kernel32.def
llvm-dlltool -m i386:x86-64 -d kernel32.def -l windows/kernel32.lib
for part in RUNTIME START LOADER; do "${win[@]}" "-D$part" "$src/windows/bare.c" -o "$part.obj"; done
"${win_link[@]}" /dll /noentry RUNTIME.obj /out:windows/amdhip64_7.dll
"${win_link[@]}" /entry:load LOADER.obj /out:windows/load.exe
for n in a b; do unit "win-$n.obj" "$n" "$both" --target=x86_64-pc-windows-msvc; done
unit win-z.obj z "$both" --target=x86_64-pc-windows-msvc --offload-compress
win_link+=(START.obj windows/amdhip64_7.lib win-a.obj)
"${win_link[@]}" /dll /entry:start_library win-b.obj "/out:$out/windows/bin/case.dll"
# With a checksum, a debug directory and a symbol table.
"${win_link[@]}" /dll /entry:start_library /release /debug:full,symtab /pdb:windows/z.pdb win-z.obj "/out:$out/windows/bin/compressed.dll"
"${win_link[@]}" /entry:start_program /release win-z.obj win-b.obj "/out:$out/windows/bin/program.exe"

# Windows with MinGW's C runtime, from GNU's linker and from lld, which adds Control Flow Guard.
mkdir -p mingw/{hip,gnu/bin,lld/bin}
mingw=(clang++ -w --target=x86_64-w64-windows-gnu -O1 -static)
x86_64-w64-mingw32-gcc -O1 -shared "$src/windows/hip.c" -o mingw/hip/amdhip64_7.dll -Wl,--out-implib,mingw/hip.a
UNIT_FLAGS=--target=x86_64-w64-windows-gnu
unit mingw-a.obj a "$both gfx1101" -DTABLE=200000
unit mingw-b.obj b "$both gfx1101" --offload-compress
unset UNIT_FLAGS
"${mingw[@]}" -c -g -Xclang -cfguard-no-checks "$src/windows/host.cpp" -o mingw-library.obj
"${mingw[@]}" -c -g -Xclang -cfguard-no-checks -DPROGRAM "$src/windows/host.cpp" -o mingw-program.obj
"${mingw[@]}" -c "$src/windows/guard.s" -o guard.obj
mingw_link() { # FOLDER [FLAGS]
  local inputs=(mingw-{a,b}.obj mingw/hip.a "${@:2}")
  "${mingw[@]}" -shared mingw-library.obj "${inputs[@]}" -Wl,--image-base,0x180000000 -o "$1/case.dll"
  "${mingw[@]}" mingw-program.obj "${inputs[@]}" -o "$1/program.exe"
  x86_64-w64-mingw32-gcc -municode -DIMPORTS "$src/windows/load.c" "$1/case.dll" -o "$1/imports.exe"
}
mingw_link mingw/gnu/bin
mingw_link mingw/lld/bin -fuse-ld=lld guard.obj -Wl,--guard-cf,--no-guard-longjmp
x86_64-w64-mingw32-gcc -municode "$src/windows/load.c" -o mingw/hip/load.exe
x86_64-w64-mingw32-gcc "$src/windows/resource.c" -o mingw/hip/resource.exe

# A stand-in for an installed ROCm, for CMake and Cargo projects.
cp -r "$src/rocm" rocm && cp "$src/hip_min.h" rocm/include/hip
clang -shared -fPIC -Wl,-soname,libamdhip64.so.7 "$src/hip_stub.c" -o rocm/lib/libamdhip64.so.7
ln -s libamdhip64.so.7 rocm/lib/libamdhip64.so
