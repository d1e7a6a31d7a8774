# Shortcuts for the CMake presets and the scripts. Targets install the packages that they lack.
PREFIX ?= /usr/local
JOBS ?= $(shell getconf _NPROCESSORS_ONLN)
PYTHON ?= python3
TORCH ?= 2.14.1
FAULTS ?= 1000
SEED ?= 1
AT_ONCE ?= 16
FUZZ_SECONDS ?= 600
BIN := build/release/bin
BUNDLE := build/gpu-bundle

.PHONY: all demo wheel test test-native test-python test-torch test-arm install sanitize soak fuzz versus-mpi
.PHONY: benchmark test-gpu gpu-bundle sanitize-core lint docs format clean torch-download torch-env test-mpi-programs
.PHONY: test-fabrics test-frameworks
.NOTPARALLEL:

# $(call build,PRESET,PACKAGES[,CMAKE FLAGS[,BUILD FLAGS]])
define build
	@scripts/install-packages $(2)
	@cmake --preset $(1) --log-level=WARNING $(3) >/dev/null
	@cmake --build --preset $(1) -j $(JOBS) $(4)
endef

# Links to an environment outside the checkout, with torch and our wheel in it, and to that wheel.
ENV := build/torch-env
PYTEST := PYTHONDONTWRITEBYTECODE=1 WHEEL_UNDER_TEST=$$(readlink $(ENV).whl) \
  $(ENV)/bin/python -m pytest -q -p no:cacheprovider -n 2 tests/python
SUITE := $(ENV)/bin/python tests/python/torch_suite.py

all:
	$(call build,release,build,-DTUTTI_BUILD_TESTS=OFF)

demo:
	$(call build,release,build,-DTUTTI_BUILD_TESTS=OFF,--target tutti_command reduce_scatter)
	$(BIN)/tutti run -n 8 -- $(BIN)/reduce_scatter
	$(BIN)/tutti bench all_reduce -n 2 -b 8 -e 16M -f 8

wheel:
	@scripts/install-packages build wheel
	@scripts/build-wheel $(PYTHON)

torch-download:
	@scripts/torch-env $(TORCH) >/dev/null

torch-env:
	@scripts/install-packages build wheel
	@mkdir -p build && place=$$(scripts/torch-env $(TORCH)) && ln -sfn "$$place" $(ENV)
	@wheel=$$(scripts/build-wheel $(ENV)/bin/python) && ln -sf "$$wheel" $(ENV).whl && \
	  PIP_ROOT_USER_ACTION=ignore $(ENV)/bin/python -m pip install -q --force-reinstall --no-deps "$$wheel"

test: test-native test-python

test-native: torch-env
	$(call build,test,build test mpi docs)
	ctest --preset test

test-python: torch-env
	$(call build,test,build test mpi,,--target fake_cuda)
	$(PYTEST) -m 'not slow'
	$(SUITE) _sum broadcast send_recv gather DistributedDataParallelCPU

test-torch: torch-env
	$(call build,test,build test mpi,,--target fake_cuda)
	$(PYTEST)
	$(SUITE) --ranks 3
	$(SUITE) --ranks 8
	$(SUITE) --ranks 3 --name gloo
	$(SUITE) --ranks 3 --name mpi all_to_all

test-frameworks: torch-env
	place=$$(scripts/frameworks-env $(ENV)) && PATH="$(CURDIR)/$(ENV)/bin:$$PATH" PYTHONDONTWRITEBYTECODE=1 \
	  "$$place/bin/python" -m pytest -q -p no:cacheprovider tests/frameworks

# A bundle that has come without its build folder was built elsewhere, and runs as it is.
test-gpu:
ifeq ($(wildcard /dev/nvidiactl /dev/dxg),)
	@echo "There is no GPU here, so the GPU tests are skipped."
else
	@[ -d $(BUNDLE) -a ! -d build/release ] || $(MAKE) gpu-bundle
	scripts/test-gpu $(BUNDLE)
endif

gpu-bundle:
	$(call build,test,build test mpi,,--target src/all gpu_all_reduce gpu_core_tests gpu_tests tutti_command)
	scripts/gpu-bundle build/release $(BUNDLE)

install: all
	cmake --install build/release --prefix "$(PREFIX)"

sanitize:
	$(call build,asan,build test)
	ctest --preset asan
	$(call build,tsan,build test)
	ctest --preset tsan

sanitize-core:
	$(call build,asan,build test,,--target core_tests parser_tests plan_tests settings_tests)
	ctest --preset asan -L core
	$(call build,tsan,build test,,--target core_tests)
	ctest --preset tsan -L core

soak: torch-env
	$(call build,test,build test mpi,,--target soak)
	$(BIN)/soak $(FAULTS) $(SEED) $(AT_ONCE)

fuzz:
	$(call build,fuzz,build test fuzz)
	scripts/fuzz $(FUZZ_SECONDS)

test-mpi-programs:
	$(call build,test,build test mpi programs)
	TEST_MPI_PROGRAMS=1 PYTHONDONTWRITEBYTECODE=1 pytest-3 -q -rP -p no:cacheprovider tests/cli/test_mpi_programs.py

test-fabrics:
	$(call build,test,build test mpi,,--target average core_tests fabric_tests tutti_command)
	scripts/test-fabrics

test-arm:
	@scripts/arm-libraries
	$(call build,arm,arm)
	ctest --preset arm

versus-mpi:
	$(call build,release,build mpi,-DTUTTI_BUILD_MPI_BENCHMARK=ON)

benchmark: torch-env
	$(call build,test,build test mpi,-DTUTTI_MPICH_PREFIX="$$(scripts/benchmark-peers $(ENV)/bin/python)/mpich",--target bench/all tutti_command)
	$(ENV)/bin/python bench/record.py bench/run.json
	$(ENV)/bin/python bench/report.py .

lint: torch-env
	$(call build,test,build test mpi lint)
	scripts/lint
	scripts/tidy

docs: torch-env
	$(call build,test,build test mpi docs,,--target settings_page)
	$(BIN)/settings_page <docs/settings.md >build/settings.md && mv build/settings.md docs
	$(ENV)/bin/python bench/report.py .
	scripts/build-site

format:
	git ls-files -z '*.c' '*.cpp' '*.cu' '*.h' '*.hpp' | xargs -0 clang-format -i
	[ ! -e $(ENV) ] || $(ENV)/bin/ruff format --no-cache .

clean:
	rm -rf build
