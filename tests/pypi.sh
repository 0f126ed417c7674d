# shellcheck shell=bash
# Tools and versions that Debian lacks come from PyPI, each into a folder of its own.
tools=$PWD/target/tools
PATH=$tools/bin:$PATH

from_pypi() { # NAME PROGRAM REQUIREMENT...
  [[ -e $tools/bin/$1 ]] && return
  /usr/bin/python3 -m venv "$tools/$1"
  "$tools/$1/bin/pip" install --quiet "${@:3}"
  mkdir -p "$tools/bin"
  ln -sf "../$1/bin/$2" "$tools/bin/$1"
}
