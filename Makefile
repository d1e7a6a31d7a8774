# Shortcuts for the CMake presets. Targets install the Debian packages that they lack.
PREFIX ?= /usr/local
JOBS ?= $(shell getconf _NPROCESSORS_ONLN)
BIN := build/release/bin

.PHONY: all demo test install sanitize versus-mpi lint format clean
.NOTPARALLEL:

# $(call build,PRESET,PACKAGES[,CMAKE FLAGS])
define build
	@scripts/install-packages $(2)
	@cmake --preset $(1) --log-level=WARNING $(3) >/dev/null
	@cmake --build --preset $(1) -j $(JOBS)
endef

all:
	$(call build,release,build,-DTUTTI_BUILD_TESTS=OFF)

demo: all
	$(BIN)/tutti run -n 8 -- $(BIN)/reduce_scatter
	$(BIN)/tutti bench all_reduce -n 2 -b 8 -e 16M -f 8

test:
	$(call build,test,build test mpi)
	ctest --preset test

install: all
	cmake --install build/release --prefix "$(PREFIX)"

sanitize:
	$(call build,asan,build test)
	ctest --preset asan
	$(call build,tsan,build test)
	ctest --preset tsan

versus-mpi:
	$(call build,release,build mpi,-DTUTTI_BUILD_MPI_BENCHMARK=ON)

lint:
	$(call build,test,build test mpi lint)
	scripts/lint

format:
	git ls-files -z '*.c' '*.cpp' '*.h' '*.hpp' | xargs -0 clang-format -i

clean:
	rm -rf build
