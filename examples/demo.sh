#!/usr/bin/env bash
# Builds the Navier-Stokes example and tunes it, or sweeps it where there is no GPU.
# `make demo` runs this with CUDA_HOME set. The argument is the regtune to use.
set -euo pipefail
regtune=$1
program=dist/navier_stokes

capability=$(nvidia-smi --query-gpu=compute_cap --format=csv,noheader --id=0 2>/dev/null) || capability=
arch=sm_${capability/./}
[ -n "$capability" ] || arch=sm_90

show() { echo "\$ $*" >&2; "$@"; }

mkdir -p dist
# NVIDIA's Python packages keep the runtime in lib, where nvcc does not look.
show "$CUDA_HOME/bin/nvcc" -O2 -arch="$arch" -L"$CUDA_HOME/lib" examples/navier_stokes.cu -o "$program"
if [ -n "$capability" ]; then
    show "$regtune" tune -- "$program"
else
    echo "No NVIDIA GPU was found, so the example is swept for $arch and nothing is timed." >&2
    show "$regtune" sweep "$program" --threads 16x16
fi
