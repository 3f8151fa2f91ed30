# `make demo` and `make test` do all their own set-up. They need Rust, Python and g++.
# `make test` also builds with git, CMake, Ninja and sccache.

PINNED := cuda-toolkit[nvcc,cccl,cupti]==13.0.3
NVDISASM := nvidia-cuda-nvdisasm==13.5.76
PINNED_HOME := $(CURDIR)/.toolkit/nvidia/cu13
# The tests compare builds by two toolkits. This is the second.
NEWER := cuda-toolkit[nvcc]==13.4.3
# The capture library is tested against the headers of the oldest CUDA that it supports.
OLDER := nvidia-cuda-runtime-cu12==12.4.127 nvidia-cuda-cupti-cu12==12.4.127 nvidia-cuda-nvcc-cu12==12.4.131

# A toolkit that is already here wins. Otherwise the pinned one is installed into .toolkit.
NVCC := $(firstword $(wildcard $(addsuffix /bin/nvcc,$(CUDA_HOME) $(CUDA_PATH))) \
                    $(realpath $(shell command -v nvcc)) $(wildcard /usr/local/cuda/bin/nvcc))
ifeq ($(NVCC),)
  NVCC := $(PINNED_HOME)/bin/nvcc
  TOOLKIT := .toolkit/installed
endif
export override CUDA_HOME := $(NVCC:/bin/nvcc=)

HAS_CARGO := $(shell command -v cargo)

.PHONY: demo test test-gpu dist kernels
.PHONY: wheel test-install test-html format-html vendor

# Tunes the Navier-Stokes example, or sweeps it where there is no GPU.
demo: $(TOOLKIT) $(if $(HAS_CARGO),dist/regtune)
	@examples/demo.sh dist/regtune

test: .toolkit/installed .toolkit/newer/installed .toolkit/older/installed
	REGTUNE_CACHE='$(CURDIR)/target/test-cache' cargo test --locked --workspace

HTML := crates/regtune/src/html
HTML_TESTS := crates/regtune/tests/html
NODE_MODULES := $(HTML_TESTS)/node_modules

# The pages of --html, in a browser. It needs Node.js 20, and Chromium on PATH or in CHROMIUM.
test-html: $(TOOLKIT) $(NODE_MODULES)/.package-lock.json
	cargo build --locked -p regtune
	REGTUNE="$$(realpath "$${CARGO_TARGET_DIR:-target}/debug/regtune")" node --test --test-reporter=spec $(HTML_TESTS)/*.test.js

PRETTIER_MODE ?= --write
format-html: $(NODE_MODULES)/.package-lock.json
	$(NODE_MODULES)/.bin/prettier --log-level warn $(PRETTIER_MODE) $(HTML)/scripts $(HTML)/styles $(HTML_TESTS)/*.js

# Copies the libraries that pages carry, at the versions in package.json. Their source maps stay behind.
vendor: $(NODE_MODULES)/.package-lock.json
	sed '/^..# sourceMappingURL/d' $(NODE_MODULES)/chart.js/dist/chart.umd.min.js > $(HTML)/vendor/chart.js
	sed '/^..# sourceMappingURL/d' $(NODE_MODULES)/lit-html/lit-html.js > $(HTML)/vendor/lit-html.js
	cp $(NODE_MODULES)/chart.js/LICENSE.md $(HTML)/vendor/chart.LICENSE
	cp $(NODE_MODULES)/@kurkle/color/LICENSE $(HTML)/vendor/kurkle-color.LICENSE
	cp $(NODE_MODULES)/lit-html/LICENSE $(HTML)/vendor/lit-html.LICENSE
	grep -E '"(chart.js|lit-html)"' $(HTML_TESTS)/package.json | tr -d ' ",' | tr : ' ' > $(HTML)/vendor/VERSIONS

$(NODE_MODULES)/.package-lock.json: $(HTML_TESTS)/package-lock.json
	npm ci --prefix $(HTML_TESTS) --no-audit --no-fund

# Without Rust, this runs what `make dist` built elsewhere. TESTS selects tests by name.
test-gpu: $(TOOLKIT) $(if $(HAS_CARGO),dist)
	dist/gpu-tests --ignored --test-threads=4 $(TESTS)

# regtune and its GPU tests, as two programs that need neither Rust nor this checkout.
dist: dist/regtune
	cargo test --locked --release --no-run -p regtune --test gpu --message-format=json-render-diagnostics > dist/build.json
	cp "$$(sed -n 's|.*"executable":"\([^"]*/gpu-[^"]*\)".*|\1|p' dist/build.json)" dist/gpu-tests
	rm dist/build.json

dist/regtune: $(if $(HAS_CARGO),FORCE)
	cargo build --locked --release -p regtune
	install -D "$${CARGO_TARGET_DIR:-target}/release/regtune" $@

# pip would reuse an earlier wheel if the name of this folder has a dash.
WHEEL_FOLDER ?= dist
wheel:
	python3 -m pip wheel --no-deps --no-cache-dir --wheel-dir '$(WHEEL_FOLDER)' .

# Installs the last commit in every documented way, outside the checkout. It takes minutes.
test-install: $(TOOLKIT)
	scripts/test-install

# Regenerates the committed PTX of regtune's own kernels. The old ISA version and target let any
# supported driver compile it for any supported GPU.
kernels: .toolkit/installed
	for source in $$(find crates/regtune-gpu/src crates/regtune-capture/src -name '*.cu'); do \
	  '$(PINNED_HOME)/bin/nvcc' -ptx -arch=sm_75 "$$source" -o - \
	    | sed -e "1i // Generated from $${source##*/} by \`make kernels\`." -e '/^\s*\/\//d' -e '/^$$/d' \
	          -e 's/^\.version .*/.version 7.0/' -e 's/^\.target .*/.target sm_60/' > "$${source%.cu}.ptx"; \
	done

.toolkit/installed: $(if $(wildcard $(PINNED_HOME)/bin/nvdisasm),,FORCE)
	python3 -m pip install --quiet --upgrade --target .toolkit '$(PINNED)' '$(NVDISASM)'
	touch $@

.toolkit/newer/installed:
	python3 -m pip install --quiet --upgrade --target .toolkit/newer '$(NEWER)'
	touch $@

.toolkit/older/installed:
	python3 -m pip install --quiet --upgrade --target .toolkit/older $(OLDER)
	touch $@

FORCE:
