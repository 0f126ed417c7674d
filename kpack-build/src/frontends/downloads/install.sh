#!/bin/sh
# Installs or upgrades one release, with the GPU code that this machine needs. kpack-build has written this file.
set -eu
# `sort` must put a folder before its files.
export LC_ALL=C

# >>> The release
name=app-1.0
product=app
format=tar.xz
gpus_of_release=gfx1100
all_packages='gfx1100 host'
describe_package() { file='' url_path='' sha256='' size=''; }
describe_gpu() { needs='' is_complete=''; }
# <<< The release

usage() {
  cat <<'END'
Usage: sh install.sh --from URL_OR_FOLDER --prefix DIR [--gpu a,b]

  --from    The address or folder that has the release's files
  --prefix  The folder to install into, or to upgrade
  --gpu     GPUs such as gfx1100, their packages, `all` or `none` [default: this machine's GPUs]
END
}

say() { printf '%s\n' "$*" >&2; }
fail() { say "error: $*"; exit 1; }
has() { command -v "$1" >/dev/null 2>&1; }
exists() { [ -e "$1" ] || [ -L "$1" ]; }
is_real_folder() { [ -d "$1" ] && [ ! -L "$1" ]; }
is_among() { case " $2 " in *" $1 "*) ;; *) return 1 ;; esac; }

read_arguments() {
  from='' prefix='' named=''
  while [ $# -gt 0 ]; do
    case $1 in
      -h | --help) usage; exit ;;
      --*=*) flag=${1%%=*} value=${1#*=}; shift ;;
      *) [ $# -ge 2 ] || { usage >&2; exit 2; }; flag=$1 value=$2; shift 2 ;;
    esac
    case $flag in
      --from) from=${value%/} ;;
      --prefix) prefix=$value ;;
      --gpu) named="$named $value" ;;
      *) usage >&2; exit 2 ;;
    esac
  done
  if [ -z "$from" ] || [ -z "$prefix" ]; then usage >&2; exit 2; fi
  case $from in /* | *://*) ;; *) from=$PWD/$from ;; esac
  case $prefix in /*) ;; *) prefix=$PWD/$prefix ;; esac
  state=$prefix/.kpack-install/$product
  work=$state/work
}

# Prints the GPU that a version such as 11.0.0 stands for.
print_version() {
  printf '%s\n' "$1" | {
    IFS=. read -r major minor stepping
    printf 'gfx%d%x%x\n' "$major" "$minor" "$stepping"
  }
}

is_version() { printf '%s\n' "$1" | grep -Eq '^[0-9]+\.[0-9]+\.[0-9]+$'; }

# Prints the GPUs that the kernel's driver lists, as HIP's variables rename them.
gpus_of_driver() {
  nodes=${ROCM_KPACK_SYSROOT-}/sys/devices/virtual/kfd/kfd/topology/nodes
  node=-1 forbidden=0
  while node=$((node + 1)); [ -d "$nodes/$node" ] || [ $node = 0 ]; do
    [ -d "$nodes/$node" ] || continue
    # HIP numbers only the nodes that it may use.
    properties=$(cat "$nodes/$node/properties" 2>/dev/null) || { forbidden=$((forbidden + 1)); continue; }
    printf '%s\n' "$properties" | grep -q '^simd_count [1-9]' || continue
    number=$(printf '%s\n' "$properties" | sed -n 's/^gfx_target_version \([1-9][0-9]*\)$/\1/p')
    if is_version "${HSA_OVERRIDE_GFX_VERSION-}"; then
      print_version "$HSA_OVERRIDE_GFX_VERSION"
    elif [ -n "$number" ]; then
      print_version "$((number / 10000)).$((number / 100 % 100)).$((number % 100))"
    fi
    # An older HIP ignores this variable, so both GPUs count.
    own=$(eval "printf %s \"\${HSA_OVERRIDE_GFX_VERSION_$((node - forbidden))-}\"")
    if is_version "$own"; then print_version "$own"; fi
  done
}

# WSL has no such driver, but may have AMD's tools.
gpus_of_tools() {
  for tool in rocminfo offload-arch amdgpu-arch clinfo; do
    printed=$(PATH=$PATH:${ROCM_PATH:-/opt/rocm}/bin "$tool" 2>/dev/null </dev/null) || true
    printf '%s\n' "$printed" | grep -Eo '(^|[[:space:]])gfx[0-9a-f]+(:[^[:space:]]*)?[[:space:]]*$' && return
  done
  return 0
}

# Prints each word of its input once, in lower case and without features such as :xnack+.
names_in() {
  tr ',;\t\r ' '\n' | tr '[:upper:]' '[:lower:]' | sed -e 's/:.*//' -e '/^$/d' | sort -u
}

# Sets `gpus` and `packages`. The GPUs of an earlier install stay.
choose_packages() {
  found=$named
  [ -n "$found" ] || found=$(gpus_of_driver)
  [ -n "$found" ] || found=$(gpus_of_tools)
  found=$(printf '%s\n' "$found" | names_in)
  gpus=$({ printf '%s\n' "$found"; cat "$state/gpus" 2>/dev/null || true; } | names_in)
  if [ -z "$gpus" ]; then
    say "No AMD GPU was found, so the code of all GPUs is installed."
    say "For less, pass --gpu with one of: $gpus_of_release"
    packages=$all_packages
    return
  fi

  packages='' is_served=''
  set -f
  for gpu in $gpus; do
    if [ "$gpu" = all ]; then
      needs=$all_packages
    elif [ "$gpu" = none ]; then
      needs=host
    elif describe_gpu "$gpu" || { [ "${gpu#gfx}" != "$gpu" ] && describe_gpu amdgcnspirv; }; then
      [ -n "$is_complete" ] || say "Only a part of $name has code for $gpu. All of it has code for: $gpus_of_release"
    else
      say "$name has no code for $gpu. It has code for: $gpus_of_release"
      continue
    fi
    if [ -z "$named" ] || printf '%s\n' "$found" | grep -Fqx -e "$gpu"; then is_served=yes; fi
    for package in $needs; do
      [ "$package" = host ] || is_among "$package" "$packages" || packages="$packages $package"
    done
  done
  set +f
  [ -n "$is_served" ] || fail "nothing was installed. To install without GPU code, pass --gpu none"
  # The binaries come last, so that each finds its code at any moment.
  packages="$packages host"
}

# Whether `package` is installed as this release has it. Nothing is certain after a run that was killed.
is_current() {
  for pending in "$state"/pending-*; do
    [ ! -e "$pending" ] || return 1
  done
  [ "$(cat "$state/$package.sha256" 2>/dev/null)" = "$sha256" ] || return 1
  while IFS= read -r path; do
    exists "$prefix/$path" || return 1
  done <"$state/$package.list"
}

download() { # URL FILE
  if has curl; then
    curl --fail --location --globoff --progress-bar --output "$2" "$1"
  elif has wget; then
    wget -O "$2" "$1"
  else
    fail "curl or wget is needed"
  fi
}

sha256_of_input() {
  if has sha256sum; then
    sha256sum
  elif has shasum; then
    shasum -a 256
  else
    openssl dgst -sha256 -r
  fi | cut -c1-64
}

unpack() { # FILE, into the current folder
  case $format in
    tar.xz) tar -xpoJf "$1" ;;
    tar.gz) tar -xpozf "$1" ;;
    tar.zst) zstd -dq --long=27 -o ../unpacked.tar "$1" && tar -xpof ../unpacked.tar && rm ../unpacked.tar ;;
    zip) unzip -q "$1" ;;
  esac
}

# Gets `package`, checks it, and unpacks and lists it in the work folder.
fetch() {
  say "Getting $file ($size)"
  case $from in
    /*) source=$from/$file ;;
    *) source=$work/download; download "$from/$url_path" "$source" || fail "cannot download $from/$url_path" ;;
  esac
  [ -r "$source" ] || fail "cannot read $source"
  [ "$(sha256_of_input <"$source")" = "$sha256" ] || fail "$from/$file is damaged, or of another release: its SHA-256 differs"
  mkdir "$work/files/$package"
  (cd "$work/files/$package" && unpack "$source") || fail "cannot unpack $file"
  rm -f "$work/download"
  find "$work/files/$package" -type d -exec chmod u+w {} +
  (cd "$work/files/$package" && find . ! -name .) | sort >"$work/$package.list"
  printf '%s\n' "$sha256" >"$work/$package.sha256"
}

# Prints the lines of its input that FILE lacks, with each folder after its files. BusyBox may lack `comm`.
without() { sort -r - "$1" "$1" | uniq -u; }

is_ours() { grep -Fqx -e "$1" "$work/earlier"; }

holds_only_ours() { # FOLDER
  [ -z "$(cd "$prefix" && find "$1" | without "$work/earlier")" ]
}

# Puts the unpacked file or folder `path` of `package` in place, in a way that `undo` can take back.
place() {
  new=$work/files/$package/$path old=$prefix/$path
  # It may have moved with its folder.
  exists "$new" || return 0
  if is_real_folder "$new" && exists "$old"; then
    if is_real_folder "$old"; then return 0; fi
    if ! is_ours "$path"; then
      [ -d "$old" ] || fail "$old is in the way of a folder"
      return 0
    fi
  elif is_real_folder "$old"; then
    holds_only_ours "$path" || fail "$old is in the way of a file"
  fi
  steps=$((steps + 1))
  if [ -f "$old" ] && [ -f "$new" ] && [ ! -L "$old" ] && ln "$old" "$work/undo/$steps" 2>/dev/null; then
    : # One rename replaces it, so it is never absent.
  elif exists "$old"; then
    mv "$old" "$work/undo/$steps"
  fi
  printf '%s\n' "$path" >"$work/undo/$steps.path"
  mv -f "$new" "$old"
}

undo() {
  while [ "$steps" -gt 0 ]; do
    if [ -f "$work/undo/$steps.path" ]; then
      IFS= read -r path <"$work/undo/$steps.path"
      rm -rf "${prefix:?}/$path"
      if exists "$work/undo/$steps"; then mv "$work/undo/$steps" "$prefix/$path"; fi
    fi
    steps=$((steps - 1))
  done
}

clean_up() {
  set +e
  if [ -n "$is_placing" ]; then
    undo
    rm -f "$state/pending-$run"
  fi
  rm -rf "$work"
  rmdir "$state" "$prefix/.kpack-install" 2>/dev/null
  [ -z "$is_new_prefix" ] || rmdir "$prefix" 2>/dev/null
}

# Whether a symlink of this release lies on the way to `path`, which then names another file than it did.
leads_through_new_link() {
  folder=$path
  while folder=${folder%/*}; [ "$folder" != . ]; do
    if [ -L "$prefix/$folder" ] && grep -Fqx -e "$folder" "$work/links"; then return 0; fi
  done
  return 1
}

# Records what is installed now, and removes what only earlier runs have installed.
finish() {
  for list in "$state"/*.list; do
    package=${list##*/} package=${package%.list}
    is_among "$package" "$packages" || rm -f "$list" "$state/$package.sha256"
  done
  for package in $changed; do
    mv -f "$work/$package.list" "$work/$package.sha256" "$state"
  done
  printf '%s\n' "$gpus" >"$state/gpus"
  cat "$state"/*.list >"$work/current"
  without "$work/current" <"$work/earlier" >"$work/stale"
  while IFS= read -r path; do
    if leads_through_new_link; then
      continue
    elif is_real_folder "$prefix/$path"; then
      rmdir "$prefix/$path" 2>/dev/null || true
    elif exists "$prefix/$path"; then
      rm -f "$prefix/$path"
    fi
  done <"$work/stale"
  rm -f "$state"/pending-*
}

main() {
  read_arguments "$@"
  choose_packages
  is_placing='' is_new_prefix='' steps=0 changed='' run=1
  [ -d "$prefix" ] || is_new_prefix=yes
  trap clean_up EXIT
  trap 'exit 1' HUP INT TERM
  rm -rf "$work"
  mkdir -p "$work/files" "$work/undo"
  for package in $packages; do
    describe_package "$package"
    if ! is_current; then
      fetch
      changed="$changed $package"
    fi
  done

  # From here on it is only renames. A list that is pending tells a later run what a killed one may have left.
  trap '' HUP INT TERM
  { cat "$state"/*.list "$state"/pending-* 2>/dev/null || true; } | sort -u >"$work/earlier"
  (cd "$work/files" && find . -type l) | sed 's|^\./[^/]*|.|' >"$work/links"
  while [ -e "$state/pending-$run" ]; do run=$((run + 1)); done
  is_placing=yes
  cat "$work/earlier" "$work"/*.list >"$state/pending-$run" 2>/dev/null || true
  for package in $changed; do
    while IFS= read -r path; do place; done <"$work/$package.list"
  done
  is_placing=''
  finish
  say "$name is installed in $prefix, with the packages: ${packages# }"
}

main "$@"
