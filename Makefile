# `make demo` and `make test` do all their own set-up. They need Rust, Python and g++.

PINNED := cuda-toolkit[nvcc,cccl,cupti]==13.0.3

# A toolkit that is already here wins. Otherwise the pinned one is installed into .toolkit.
ROOTS := $(CUDA_HOME) $(CUDA_PATH) $(dir $(realpath $(shell command -v nvcc))).. /usr/local/cuda
FOUND := $(abspath $(dir $(firstword $(wildcard $(addsuffix /bin/nvcc,$(ROOTS)))))..)
ifeq ($(wildcard $(addsuffix /bin/nvcc,$(ROOTS))),)
  override CUDA_HOME := $(CURDIR)/.toolkit/nvidia/cu13
  TOOLKIT := .toolkit/installed
else
  override CUDA_HOME := $(FOUND)
endif
export CUDA_HOME

.PHONY: test

test: $(TOOLKIT)
	cargo test --locked --workspace

.toolkit/installed:
	python3 -m pip install --quiet --upgrade --target .toolkit '$(PINNED)'
	touch $@
