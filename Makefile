PYTHON := .venv/bin/python
JOBS ?= $(shell nproc)

.PHONY: build demo test test-slow test-setup fuzz bench lint format clean

# $(call compile,level of set-up,CMake options,targets)
define compile
	@scripts/setup.sh $(1)
	@cmake -S . -B build -G Ninja --log-level=WARNING -DPython_EXECUTABLE=$(CURDIR)/$(PYTHON) $(2) >/dev/null
	@cmake --build build --parallel $(JOBS) --target $(3)
endef

build:
	$(call compile,build,,unseen_cli unseen_python)

demo: build
	build/bin/unseen layers facebook/dinov2-small /usr/share/datasets/fashion-mnist \
	  --per-class 50 --class-map examples/fashion-mnist-classes.csv --out build/demo

test:
	$(call compile,test,-DUNSEEN_TESTS=ON,all)
	build/bin/unit_tests --gtest_brief=1
	OMP_WAIT_POLICY=passive $(PYTHON) -m pytest --numprocesses $(JOBS) --maxprocesses 4 --dist loadfile

test-slow:
	$(call compile,test,-DUNSEEN_TESTS=ON,all)
	$(PYTHON) -m pytest -m slow $(ARGS)

test-setup:
	$(call compile,test,,unseen_cli)
	$(PYTHON) -m pytest -m setup $(ARGS)

fuzz:
	$(call compile,fuzz,-DUNSEEN_TESTS=ON,unseen_cli dump_pixels)
	$(PYTHON) tests/fuzz/run.py $(ARGS)

bench:
	$(call compile,bench,-DUNSEEN_TESTS=ON,unseen_cli unseen_python network_rate peak_rate corruption_times)
	$(PYTHON) bench/main.py $(ARGS)

lint:
	$(call compile,lint,-DUNSEEN_TESTS=ON,all)
	$(PYTHON) scripts/lint.py

format:
	@scripts/setup.sh lint
	$(PYTHON) scripts/lint.py --fix

clean:
	rm -rf build
