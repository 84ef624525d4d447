#!/usr/bin/env bash
# Installs what is missing: Debian or Ubuntu packages, and wheels in .venv. Usage: setup.sh system|build|test|lint|bench|fuzz
set -euo pipefail
cd "$(dirname "$0")/.."
level=$1

packages=(
  ca-certificates cmake dataset-fashion-mnist g++ libarchive-dev libboost-math-dev libcli11-dev libcurl4-openssl-dev
  libhdf5-dev libhwy-dev libssl-dev libtomlplusplus-dev libvips-dev ninja-build nlohmann-json3-dev pkg-config
  python3-dev python3-venv zlib1g-dev
)
if [[ $level == fuzz ]]; then
  packages+=(clang-19 libclang-rt-19-dev libomp-19-dev)
  level=test
fi
if [[ $level == test || $level == lint || $level == bench ]]; then
  packages+=(libgl1 libgtest-dev)  # The first is for OpenCV, which oracles import.
  # Ubuntu's Chromium is a snap. Without a browser, the tests that open reports are skipped.
  if grep -qx ID=debian /etc/os-release; then packages+=(chromium); fi
fi
if [[ $level == lint ]]; then packages+=(ccache); fi

if command -v dpkg-query >/dev/null; then
  missing=()
  for package in "${packages[@]}"; do
    [[ $(dpkg-query -W -f='${db:Status-Status}' "$package" 2>/dev/null) == installed ]] || missing+=("$package")
  done
  if ((${#missing[@]})); then
    echo "Installing ${missing[*]}"
    as_root=(env DEBIAN_FRONTEND=noninteractive)
    if ((EUID != 0)); then as_root=(sudo "${as_root[@]}"); fi
    "${as_root[@]}" apt-get update -qq
    "${as_root[@]}" apt-get install -y -qq --no-install-recommends "${missing[@]}" >/dev/null
  fi
else
  echo "This is not Debian or Ubuntu, so install the equivalents of these yourself: ${packages[*]}"
fi

if [[ $level == system ]]; then exit; fi

if [[ ! -x .venv/bin/pip ]]; then python3 -m venv .venv; fi
stamp=.venv/.installed-$level
if ! cat requirements/*.txt | cmp -s - "$stamp"; then
  echo "Installing requirements/$level.txt into .venv (torch and its libraries are about 3 GB)"
  .venv/bin/pip install --quiet --disable-pip-version-check -r "requirements/$level.txt"
  cat requirements/*.txt >"$stamp"
fi
# So that `import unseen` finds the package that the build makes.
echo "$PWD/build/python" >"$(echo .venv/lib/python3*/site-packages)/unseen.pth"
