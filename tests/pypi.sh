# shellcheck shell=bash
# Tools and versions that Debian lacks come from PyPI or conda-forge, each into a folder of its own.
tools=$PWD/target/tools
PATH=$tools/bin:$PATH

# One pip installs into all the folders, since giving each its own takes seconds.
if [[ ! -e $tools/bin/pip-newest ]]; then
  /usr/bin/python3 -m venv "$tools/pip-newest"
  "$tools/pip-newest/bin/pip" install --quiet --upgrade pip
  mkdir -p "$tools/bin"
  ln -sf ../pip-newest/bin/pip "$tools/bin/pip-newest"
fi

from_pypi() { # NAME PROGRAM REQUIREMENT...
  [[ -e $tools/bin/$1 ]] && return
  /usr/bin/python3 -m venv --without-pip "$tools/$1"
  pip-newest --python "$tools/$1" install --quiet --no-compile "${@:3}"
  ln -sf "../$1/bin/$2" "$tools/bin/$1"
}

from_conda() { # PROGRAM [PACKAGE]
  [[ -e $tools/bin/$1 ]] && return
  micromamba create --quiet --yes --prefix "$tools/$1" --channel conda-forge "${2:-$1}"
  # Some programs look for their files beside the name that they were started by.
  printf '#!/usr/bin/env bash\nexec %q "$@"\n' "$tools/$1/bin/$1" >"$tools/bin/$1"
  chmod +x "$tools/bin/$1"
}

# Cargo for a Windows target. conda-forge's newest Rust is older than ours, and is the only one that comes with the
# standard library's sources and its build for Windows.
windows_cargo() { # COMMAND ARGUMENT...
  local release=1.96.0
  local toolchain=$tools/rust-$release
  [[ -d $toolchain ]] || micromamba create --quiet --yes --no-deps --prefix "$toolchain" --channel conda-forge \
    {rust,rust-src,rust-std-x86_64-{unknown-linux-gnu,pc-windows-msvc}}="$release"
  PATH=$toolchain/bin:$PATH cargo "$1" --ignore-rust-version "${@:2}"
}
