#!/bin/sh
# Installs or upgrades one release, with the GPU code that this machine needs. kpack-build has written this file.
set -eu
# `sort` must put a folder before its files.
export LC_ALL=C

# >>> The release
name=app-1.0
product=app
format=tar.xz
has_gpu_code=yes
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
refuse() { say "error: unexpected or incomplete argument: $1"; usage >&2; exit 2; }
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
      *) [ $# -ge 2 ] || refuse "$1"; flag=$1 value=$2; shift 2 ;;
    esac
    case $flag in
      --from) from=${value%/} ;;
      --prefix) prefix=$value ;;
      --gpu) named="$named $value" ;;
      *) refuse "$flag" ;;
    esac
  done
  if [ -z "$from" ] || [ -z "$prefix" ]; then usage >&2; exit 2; fi
  # The shell leaves the tilde in --prefix=~/app.
  case $prefix in \~/*) prefix=$HOME/${prefix#??} ;; esac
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

# Sets `needs` and `is_complete`, unless the release has nothing for GPU.
describe_choice() { # GPU
  is_complete=yes
  case $1 in
    all) needs=$all_packages ;;
    none) needs=host ;;
    *-debug) describe_gpu "$1" || describe_gpu "${1%-debug}" ;;
    gfx*) describe_gpu "$1" || describe_gpu amdgcnspirv ;;
    *) describe_gpu "$1" ;;
  esac
}

# Adds GPU to `gpus` and what it needs to `packages`, or says that there is nothing for it.
add_choice() {
  if ! describe_choice "$1"; then
    say "$name has no code for $1. It has code for: $gpus_of_release"
    return 1
  fi
  [ -n "$is_complete" ] || say "Only a part of $name has code for $1. All of it has code for: $gpus_of_release"
  gpus="$gpus $1"
  for package in $needs; do
    [ "$package" = host ] || is_among "$package" "$packages" || packages="$packages $package"
  done
}

# Sets `gpus` and `packages`. The GPUs of an earlier install stay.
choose_packages() {
  gpus='' packages=''
  if [ -z "$has_gpu_code" ]; then
    packages=host
    return
  fi
  found=$named
  [ -n "$found" ] || found=$(gpus_of_driver)
  [ -n "$found" ] || found=$(gpus_of_tools)
  found=$(printf '%s\n' "$found" | names_in)
  earlier_gpus=$(cat "$state/gpus" 2>/dev/null || true)
  set -f
  for gpu in $found; do add_choice "$gpu" || true; done
  gpus_found=$gpus
  for gpu in $earlier_gpus; do is_among "$gpu" "$gpus" || add_choice "$gpu" || true; done
  set +f
  if [ -n "$named" ] && [ -z "$gpus_found" ] || { [ -n "$found" ] && [ -z "$gpus" ]; }; then
    fail "nothing was installed. To install without GPU code, pass --gpu none"
  elif [ -z "$gpus" ]; then
    say "No AMD GPU was found, so the code of all GPUs is installed."
    say "For less, pass --gpu with one of: $gpus_of_release"
    packages=$all_packages
  else
    # The binaries come last, so that each finds its code at any moment.
    packages="$packages host"
  fi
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

# Prints all below FOLDER. A folder ends in a slash, so that the user's symlink in its place is never taken for ours.
list() {
  find "$1" ! -type d
  find "$1" -type d ! -name . | sed 's|$|/|'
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
  # Every release has the same times, by which Python and make would take a changed file for the old one.
  find "$work/files/$package" -type f -exec touch {} +
  (cd "$work/files/$package" && list .) | sort >"$work/$package.list"
  printf '%s\n' "$sha256" >"$work/$package.sha256"
}

# Prints the lines of its input that FILE lacks, with each folder after its files. BusyBox may lack `comm`.
without() { sort -r - "$1" "$1" | uniq -u; }

is_ours() { grep -Fqx -e "$1" "$work/earlier"; }

holds_only_ours() { # FOLDER
  [ -z "$(cd "$prefix" && list "$1" | without "$work/earlier")" ]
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
  printf '%s\n' "$gpus" | names_in >"$state/gpus"
  # Another product may have installed the same path.
  cat "$prefix"/.kpack-install/*/*.list >"$work/current"
  without "$work/current" <"$work/earlier" >"$work/stale"
  while IFS= read -r path; do
    if leads_through_new_link; then
      continue
    elif [ "$path" != "${path%/}" ]; then
      rmdir "$prefix/${path%/}" 2>/dev/null || true
    elif exists "$prefix/$path" && ! is_real_folder "$prefix/$path"; then
      rm -f "$prefix/$path"
      removed=$((removed + 1))
    fi
  done <"$work/stale"
  [ $removed = 0 ] || say "Removed files of $product that are no longer needed: $removed"
  rm -f "$state"/pending-*
}

main() {
  read_arguments "$@"
  choose_packages
  is_placing='' is_new_prefix='' steps=0 removed=0 changed='' run=1
  [ -d "$prefix" ] || is_new_prefix=yes
  trap clean_up EXIT
  trap 'exit 1' HUP INT QUIT TERM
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
  trap '' HUP INT QUIT TERM
  { cat "$state"/*.list "$state"/pending-* 2>/dev/null || true; } | sort -u >"$work/earlier"
  (cd "$work/files" && find . -type l) | sed 's|^\./[^/]*|.|' >"$work/links"
  while [ -e "$state/pending-$run" ]; do run=$((run + 1)); done
  is_placing=yes
  cat "$work/earlier" "$work"/*.list >"$state/pending-$run" 2>/dev/null || true
  for package in $changed; do
    while IFS= read -r path; do
      path=${path%/}
      place
    done <"$work/$package.list"
  done
  is_placing=''
  finish
  say "$name is installed in ${prefix#"$PWD"/}, with the packages: ${packages# }"
}

main "$@"
