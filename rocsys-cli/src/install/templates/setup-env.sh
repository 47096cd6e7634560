# Source this in bash or zsh to use rocsys @VERSION@, wherever its directory is now.

# A list gets no empty entry, which would stand for the current directory.
_rocsys_prepend() {
    eval "set -- \"\$1\" \"\$2\" \"\${$1-}\""
    case $3: in
    "$2":*) export "$1=$3" ;;
    *) export "$1=$2${3:+:$3}" ;;
    esac
}

_rocsys_setup() {
    if [ ! -f "$1/lib/librocsys.so" ]; then
        echo "rocsys: this shell does not tell where setup-env.sh is; source it in bash or zsh" >&2
        return 1
    fi
    case $1 in *:*)
        echo "rocsys: no search path can hold '$1'; move it to a directory without a colon" >&2
        return 1
        ;;
    esac
    export @VARIABLE@_ROOT="$1" @VARIABLE@_DIR="$1/share/cmake/@PACKAGE@"
    _rocsys_prepend PATH "$1/bin"
    _rocsys_prepend LD_LIBRARY_PATH "$1/lib"
    _rocsys_prepend PYTHONPATH "$1/@PYTHON@"
    _rocsys_prepend CMAKE_PREFIX_PATH "$1"
    _rocsys_prepend PKG_CONFIG_PATH "$1/lib/pkgconfig"
    # Without this variable, man looks beside the directories of PATH.
    [ -z "${MANPATH-}" ] || _rocsys_prepend MANPATH "$1/share/man"
}

_rocsys_setup "$(readlink -f -- "$(dirname -- "$(readlink -f -- "${BASH_SOURCE:-$0}")")/../..")"
eval "unset -f _rocsys_setup _rocsys_prepend; return $?"
