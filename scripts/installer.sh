#!/bin/sh
# Installs rocsys @VERSION@ from the tarball that follows this script.
set -eu

name=@NAME@

usage() {
    cat <<END
Usage: $0 [FLAGS]
  --prefix=DIR       Install there, and not in the current directory
  --exclude-subdir   Put bin, lib and the rest into that directory itself
  --include-subdir   Put them into its subdirectory $name
  --skip-license     Accept the licence
  --version          Print the version
With any of --exclude-subdir, --include-subdir and --skip-license, it asks nothing.
END
}

fail() {
    echo "$name: $1" >&2
    exit 1
}

ask() {
    printf '%s ' "$1"
    read -r answer || fail "no answer was given; to install without questions, add --skip-license"
}

payload() {
    tail -c @BYTES@ -- "$0"
}

prefix=. subdirectory= asks=yes
while [ $# -gt 0 ]; do
    case $1 in
    --prefix=*) prefix=${1#*=} ;;
    --prefix) prefix=${2-} && shift $(($# > 1)) ;;
    --exclude-subdir) asks= subdirectory= ;;
    --include-subdir) asks= subdirectory=/$name ;;
    --skip-license) asks= ;;
    --version) echo "rocsys @VERSION@" && exit ;;
    -h | --help) usage && exit ;;
    *) fail "there is no flag '$1'; see --help" ;;
    esac
    shift
done
case $prefix in
"") fail "--prefix needs a directory" ;;
# The shell leaves it alone after an equals sign.
"~" | "~/"*) prefix=$HOME${prefix#?} ;;
esac

[ -f "$0" ] || fail "it cannot be read from a pipe; save it as a file, and run that"
[ "$(payload | cksum)" = "@CHECKSUM@" ] || fail "this file is damaged; download it again"

if [ "$asks" ]; then
    payload | tar -xzOf - "$name/share/doc/rocsys/LICENSE"
    ask "Accept the licence? [y/N]"
    case $answer in [Yy]*) ;; *) fail "the licence was not accepted, so nothing was done" ;; esac
    ask "Install into $prefix/$name, and not into $prefix itself? [Y/n]"
    case $answer in [Nn]*) ;; *) subdirectory=/$name ;; esac
fi

prefix=$prefix$subdirectory
# As `rocsys install` does, this leaves an installation of upstream whole.
for command in "$prefix"/bin/rocprof-sys-avail "$prefix"/bin/omnitrace-avail; do
    [ ! -e "$command" ] || [ "$(readlink -- "$command")" = rocsys ] ||
        fail "'$command' belongs to another installation; remove that, or choose another --prefix"
done
mkdir -p -- "$prefix" &&
    payload | (CDPATH= cd -- "$prefix" && tar -xzf - --strip-components 1 --no-same-owner --no-overwrite-dir) ||
    fail "cannot write to '$prefix'; give --prefix a directory that you can write to"
echo "rocsys is installed; to use it, source '$prefix/share/rocsys/setup-env.sh'"
exit
