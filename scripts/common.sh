# What the scripts share: installing what is missing, finding CUDA, and building.
# shellcheck shell=bash

set -euo pipefail

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
build=$root/build
jobs=$(nproc)
# aarch64.sh changes these for a cross-build.
machine=$(uname -m)
toolchain=''

say() { printf '%s\n' "$*" >&2; }

die() {
  say "error: $*"
  exit 1
}

# Installs those of the named packages that are missing. Only that needs root.
install_packages() {
  if ! command -v dpkg-query >/dev/null; then
    say "This is not Debian or Ubuntu. Going on, in case these are installed: $*"
    return
  fi
  local package missing=() as_root=()
  for package in "$@"; do
    [[ $(dpkg-query -W -f='${db:Status-Status}' "$package" 2>/dev/null) == installed* ]] ||
      missing+=("$package")
  done
  ((${#missing[@]} > 0)) || return 0
  if ((EUID != 0)); then
    command -v sudo >/dev/null || die "as root, run: apt-get install ${missing[*]}"
    as_root=(sudo)
  fi
  say "Installing ${missing[*]}"
  "${as_root[@]}" apt-get update -qq >&2
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
    apt-get install -y -qq --no-install-recommends "${missing[@]}" >&2
}

library_packages=(libprotobuf-dev libgrpc-dev libgrpc++-dev libabsl-dev libre2-dev libc-ares-dev libssl-dev zlib1g-dev
  libzstd-dev rapidjson-dev libcli11-dev liblz4-dev libdw-dev libelf-dev liblzma-dev libbz2-dev libsqlite3-dev
  libdtl-dev libncurses-dev libevent-dev libarchive-dev nettle-dev libboost-dev libdeflate-dev)

install_build_packages() {
  install_packages g++ cmake ninja-build protobuf-compiler protobuf-compiler-grpc ccache mold "${library_packages[@]}"
}

install_test_packages() {
  install_packages libgtest-dev libgmock-dev python3 python3-pytest python3-protobuf \
    python3-zstandard python3-grpcio strace graphviz binutils tmux prometheus openssl \
    sqlite3 golang-go time git groff-base procps
}

# fetch NAME SPEC...: makes .toolkit/NAME from conda-forge's packages, unless that has been done.
# Fails if it cannot.
fetch() {
  local conda prefix=$root/.toolkit/$1
  [[ ! -e $prefix/.complete ]] || return 0
  conda=$(command -v micromamba || command -v conda) || return 1
  say "Fetching ${*:2} into $prefix"
  rm -rf "$prefix"
  # Without this, no CUDA build is chosen on a machine with no driver.
  CONDA_OVERRIDE_CUDA=13.0 "$conda" create --quiet --yes --prefix "$prefix" --override-channels \
    --channel conda-forge "${@:2}" >&2 && touch "$prefix/.complete"
}

# The same for what tests are skipped without. CI skips nothing.
fetch_for_tests() {
  fetch "$@" && return
  [[ ${CI:-} != true ]] || die "CI needs ${*:2}"
  say "Could not fetch ${*:2}, so its tests are skipped."
  return 1
}

# The tests compare with cuobjdump, which not every toolkit has.
find_cuobjdump() {
  [[ -x $toolkit/bin/cuobjdump ]] || fetch_for_tests cuobjdump 'cuda-version=13' cuda-cuobjdump || true
  export PATH=$PATH:$toolkit/bin:$root/.toolkit/cuobjdump/bin
}

# One test has NVIDIA's Python package for a client.
find_python_nvtx() {
  if fetch_for_tests nvtx 'nvtx>=0.2.11'; then export BRICK_NVTX_PYTHON=$root/.toolkit/nvtx/bin/python; fi
}

# Stacks are read from each version's own structs. Debian's 3.11 is tested too.
find_pythons() {
  local version
  for version in 3.10 3.11 3.12 3.13 3.14; do
    if fetch_for_tests "python-$version" "python=$version" python-gil; then
      export BRICK_PYTHONS+=" $root/.toolkit/python-$version/bin/python"
    fi
  done
}

# The tests and the benchmark of --python need PyTorch for the CPU: 800 MB.
find_torch() {
  if fetch_for_tests torch 'pytorch-cpu=2.10' numpy; then
    export BRICK_TORCH_PYTHON=$root/.toolkit/torch/bin/python
  fi
}

# The optional packages of brick.read and brick.lake.
find_lake() {
  if fetch_for_tests lake 'python=3.12' pyarrow python-duckdb pandas polars; then
    export BRICK_LAKE_PYTHON=$root/.toolkit/lake/bin/python
  fi
}

# NVIDIA's user-mode driver, which the tests run with no kernel module.
find_real_driver() {
  if fetch_for_tests real-driver cuda-compat-impl; then
    export BRICK_REAL_DRIVER=$root/.toolkit/real-driver/cuda-compat
  fi
}

llama_packages=('llama.cpp=7700=cuda13*')

# llama.cpp's CUDA build: 1.3 GB. It needs the simulated GPU to be built.
find_llama() {
  if fetch_for_tests real-llama "${llama_packages[@]}"; then
    "$root/scripts/with-real" llama true
    export BRICK_HAS_LLAMA=1
  fi
}

# The packages that check and test the explorer's page. Building needs neither them nor Node.
install_node_packages() {
  command -v npm >/dev/null || install_packages nodejs npm
  [[ $root/node_modules/.package-lock.json -nt $root/package-lock.json ]] ||
    npm ci --prefix "$root" --ignore-scripts --loglevel error >&2
}

# Ubuntu has no such package. Without a browser, the explorer's tests are skipped.
install_browser() {
  install_node_packages
  local missing=()
  [[ -n ${BRICK_BROWSER:-} ]] || command -v chromium >/dev/null || missing+=(chromium fonts-dejavu-core)
  command -v firefox-esr >/dev/null || missing+=(firefox-esr)
  ((${#missing[@]} == 0)) || install_packages "${missing[@]}" || [[ ${CI:-} != true ]]
}

has_gpu() { nvidia-smi -L 2>/dev/null | grep '^GPU ' >/dev/null; }

# Whether folder $1 has nvcc and the headers, in a release from $2 (as 1201 for 12.1) to 13.x.
is_toolkit() {
  local header release
  [[ -x $1/bin/nvcc ]] || return 1
  for header in cupti.h nvtx3/nvToolsExt.h; do
    compgen -G "$1/include/$header" >/dev/null ||
      compgen -G "$1/targets/*/include/$header" >/dev/null ||
      [[ -e $1/extras/CUPTI/include/$header ]] || return 1
  done
  release=$("$1/bin/nvcc" --version | sed -n 's/.*release \([0-9]*\)\.\([0-9]*\).*/\1 * 100 + \2/p')
  ((${release:-0} >= $2 && ${release:-0} < 1400))
}

# Sets $toolkit to a CUDA toolkit of release $1 or newer, from conda-forge if there is no other.
find_toolkit() {
  local nvcc_root='' conda version=13.1
  if command -v nvcc >/dev/null; then
    nvcc_root=$(dirname "$(dirname "$(command -v nvcc)")")
  fi
  # A program built for CUDA 13 needs driver 580.
  if (($1 < 1300)) && nvidia-smi 2>/dev/null | grep 'CUDA Version: 12' >/dev/null; then
    version=12.8
  fi
  for toolkit in "${CUDA_HOME:-}" "$nvcc_root" /usr/local/cuda "$root/.toolkit/$version"; do
    if [[ -n $toolkit ]] && is_toolkit "$toolkit" "$1"; then return; fi
  done
  conda=$(command -v micromamba || command -v conda) ||
    die "no CUDA toolkit $(($1 / 100)).$(($1 % 100)) to 13.x with nvcc and the CUPTI and NVTX headers." \
      "Install NVIDIA's cuda-toolkit (and set CUDA_HOME if it is not in /usr/local/cuda)," \
      "or install micromamba or conda, and this script fetches them from conda-forge."
  say "Fetching CUDA $version's compiler and headers into $toolkit"
  "$conda" create --quiet --yes --prefix "$toolkit" --override-channels --channel conda-forge \
    "cuda-version=$version" cuda-nvcc-impl cuda-cudart-dev cuda-cupti-dev cuda-nvtx-dev \
    cuda-profiler-api >&2
  is_toolkit "$toolkit" "$1" || die "$toolkit is not a usable CUDA toolkit"
}

# Sets $glibc_root to a sysroot with glibc 2.28, or to nothing. The libraries beside it are what the simulated GPU
# needs to run there.
find_old_glibc() {
  local name=old-glibc beside=(libstdcxx zstd lz4-c)
  if [[ -n $toolchain ]]; then name+=-$machine beside=(); fi
  glibc_root=''
  if fetch "$name" "sysroot_linux-${machine#x86_}=2.28" "${beside[@]}"; then
    glibc_root=$root/.toolkit/$name/$machine-conda-linux-gnu/sysroot
  else
    say "Without micromamba or conda to fetch glibc 2.28, this build needs this system's glibc."
  fi
}

# Prints the folder of the programs that build and check the wheel.
find_wheel_tools() {
  fetch wheel python=3.12 pip scikit-build-core auditwheel patchelf python-build ||
    die "the wheel needs scikit-build-core and auditwheel: install micromamba or conda, which fetch them"
  echo "$root/.toolkit/wheel/bin"
}

# configure product|simulator|tests. The simulated GPU, and so the tests, need CUDA 13.
configure() {
  local oldest=1300 tests=OFF werror=OFF
  install_build_packages
  if [[ $1 == product ]]; then oldest=1201; fi
  if [[ $1 == tests ]]; then
    install_test_packages
    tests=ON
  fi
  if [[ ${CI:-} == true ]]; then werror=ON; fi
  find_toolkit "$oldest"
  find_old_glibc
  cmake -S "$root" -B "$build" -G Ninja --log-level=WARNING -DBRICK_CUDA_ROOT="$toolkit" \
    -DBRICK_GLIBC_ROOT="$glibc_root" -DBRICK_TESTS="$tests" -DBRICK_WERROR="$werror" \
    ${toolchain:+--toolchain "$toolchain"} >&2
}

build_targets() { cmake --build "$build" --parallel "$jobs" --target "$@" >&2; }

# Builds the unit tests and the fuzzers under ASan and UBSan in $checked, with the seeds of each.
# Arguments go to CMake.
checked=$build/checked
build_checked() {
  install_packages clang-22 libclang-rt-22-dev llvm-22
  configure tests
  build_targets all sim_host
  cmake -S "$root" -B "$checked" -G Ninja --log-level=WARNING -DBRICK_CUDA_ROOT="$toolkit" \
    -DCMAKE_C_COMPILER=clang-22 -DCMAKE_CXX_COMPILER=clang++-22 -DBRICK_TESTS=ON -DBRICK_SANITIZE=ON "$@" >&2
  cmake --build "$checked" --parallel "$jobs" --target unit_tests capture_tests fuzzers >&2
  BRICK_BUILD=$build BRICK_NVCC=$toolkit/bin/nvcc PYTHONPATH=$root/tests/e2e \
    /usr/bin/python3 -B "$root/tests/fuzz/seeds.py" "$checked/seeds"
  export UBSAN_OPTIONS=print_stacktrace=1
}
