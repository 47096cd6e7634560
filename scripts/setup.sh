# Sourced by the other scripts, which then run in the root of the checkout.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

export BUILD_PROFILE=${BUILD_PROFILE:-release}
rocsys=${CARGO_TARGET_DIR:-target}/$BUILD_PROFILE/rocsys

# Installs those of these Debian or Ubuntu packages that are missing.
install_packages() {
    if ! command -v dpkg-query >/dev/null; then
        echo "This system has no apt. Install its versions of these if a step fails: $*" >&2
        return
    fi
    local missing=() as_root=() package
    for package; do
        [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed* ]] ||
            missing+=("$package")
    done
    ((${#missing[@]})) || return 0
    ((EUID == 0)) || as_root=(sudo)
    echo "Installing ${missing[*]}" >&2
    "${as_root[@]}" apt-get update -qq
    "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
        apt-get install -qq --no-install-recommends "${missing[@]}" >/dev/null
}

require_compilers() {
    if ! command -v cargo >/dev/null; then
        echo "rocsys is built with Rust 1.88 or later. Install it from https://rustup.rs" >&2
        exit 1
    fi
    install_packages build-essential
}

# Arguments go to cargo.
build_rocsys() {
    require_compilers
    cargo build --profile "$BUILD_PROFILE" --locked "$@"
}

# Keeps the pinned Python packages in .venv, and puts it first on the path.
use_python_packages() {
    if ! cmp -s tests/requirements.txt .venv/requirements.txt; then
        install_packages python3 python3-venv
        python3 -m venv --clear .venv
        .venv/bin/pip install --quiet --disable-pip-version-check -r tests/requirements.txt
        cp tests/requirements.txt .venv/
    fi
    PATH=$PWD/.venv/bin:$PATH
}

# Apart from the rest, since it needs an older Hatchet and pandas.
install_thicket() {
    [[ -d $(echo .venv/thicket/lib/*/site-packages/thicket) ]] && return
    python3 -m venv .venv/thicket
    .venv/thicket/bin/pip install --quiet --disable-pip-version-check --no-compile llnl-thicket==2026.1.1
}

# Arguments go to maturin. Without any, it is quick to make.
build_wheel() {
    local target
    target=$(realpath "$(dirname "$rocsys")/..")
    install -D --strip --target-directory python/data/scripts "$rocsys" "$rocsys-avail"
    rm -f "$target"/wheels/rocsys-*.whl
    maturin build --quiet --locked --manifest-path python/Cargo.toml --profile image \
        --target "$(rustc --print host-tuple)" --target-dir "$target/images" --out "$target/wheels" \
        "${@:---compression-level=1}"
    rm -r python/data
}

# The oldest and the newest that the wheel is for, one that is too old, and a newer 3.11 than Debian's.
install_other_pythons() {
    local version extras
    for version in 3.8 3.9 3.11 3.15; do
        [[ $version == 3.11 ]] && extras=(greenlet) || extras=()
        [[ -d .pythons/$version ]] || ! command -v micromamba >/dev/null ||
            micromamba create --quiet --yes --prefix "$PWD/.pythons/$version" --channel conda-forge \
                "python=$version" "${extras[@]}" >/dev/null ||
            echo "conda-forge's Python $version could not be installed, so its tests are skipped." >&2
    done
}

# A distribution's PAPI counts nothing on a processor that is newer than it is.
install_newer_papi() {
    [[ -d .papi ]] || ! command -v micromamba >/dev/null ||
        micromamba create --quiet --yes --prefix "$PWD/.papi" --channel conda-forge papi >/dev/null ||
        echo "conda-forge's PAPI could not be installed, so only the system's is used." >&2
}

# A ROCm SMI with the calls that Debian's lacks, and NVIDIA's headers for the mocks of its libraries.
install_gpu_libraries() {
    [[ -e .gpu/include/nccl.h ]] || ! command -v micromamba >/dev/null ||
        micromamba create --quiet --yes --prefix "$PWD/.gpu" --channel conda-forge rocm-smi cuda-nvml-dev \
            cuda-cupti-dev cuda-nvtx-dev cuda-cudart-dev_linux-64 cuda-crt-dev_linux-64 nccl >/dev/null ||
        echo "conda-forge's GPU libraries could not be installed, so their tests are skipped." >&2
}

# HIP and HSA, which run as far as they can without a device.
install_hip() {
    [[ -d .hip ]] || ! command -v micromamba >/dev/null ||
        micromamba create --quiet --yes --prefix "$PWD/.hip" --channel conda-forge \
            hip-runtime-amd=6.3.3 rocr-runtime=6.3.3 >/dev/null ||
        echo "conda-forge's HIP could not be installed, so its tests are skipped." >&2
}

# It has the standard ABI of MPI 5.
install_newer_mpich() {
    [[ -d .mpich5 ]] || ! command -v micromamba >/dev/null ||
        micromamba create --quiet --yes --prefix "$PWD/.mpich5" --channel conda-forge mpich=5 >/dev/null ||
        echo "conda-forge's MPICH could not be installed, so its test is skipped." >&2
}

# Debian's Lmod cannot be installed beside its Environment Modules.
install_lmod() {
    [[ -d .lmod ]] || ! command -v micromamba >/dev/null ||
        micromamba create --quiet --yes --prefix "$PWD/.lmod" --channel conda-forge lmod >/dev/null ||
        echo "conda-forge's Lmod could not be installed, so its test is skipped." >&2
}

# The real programs that the tests and the benchmarks trace.
debian_programs=(python3 sqlite3 git perl zstd lammps lammps-examples)
