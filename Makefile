PYTHON ?= python3
PLAIN := .venv
DEV := .venv-dev
PACKAGES := infer export models train bench cli
PACKAGE_FILES := $(shell find $(PACKAGES) -type f -not -path '*/__pycache__/*')
# Adding or removing a file touches its folder, and a strict editable install must then be redone.
# The suffix tells the folder bench from the target.
PACKAGE_FOLDERS := $(addsuffix /.,$(shell find $(PACKAGES) -type d -not -name __pycache__))

NODE_EXAMPLE := examples/node
DEVICE ?= cuda

.PHONY: demo test lint bench gpu-check node-example

demo: $(PLAIN)/installed
	@cat examples/sentences.zh
	@$(PLAIN)/bin/sampan translate -m zh-en-tiny -i examples/sentences.zh --device cpu

test: $(DEV)/installed
	$(DEV)/bin/pytest --numprocesses=2 --dist=loadfile

lint: $(DEV)/installed
	$(DEV)/bin/ruff check .
	$(DEV)/bin/ruff format --check .
	$(DEV)/bin/mypy
	$(DEV)/bin/lint-imports

# Each run is saved, and compared with the one before.
bench: $(DEV)/installed
	$(DEV)/bin/pytest bench/suites --benchmark-enable --benchmark-autosave --benchmark-group-by=func \
		--benchmark-columns=median,min,max,rounds $(if $(wildcard .benchmarks/*),--benchmark-compare)

gpu-check: $(DEV)/installed $(if $(filter cpu,$(DEVICE)),,$(DEV)/cuda)
	$(DEV)/bin/python -m sampan.bench.gpu_check $(DEVICE) gpu-check.md

node-example:
	cd $(NODE_EXAMPLE) && ONNXRUNTIME_NODE_INSTALL=skip npm install --no-audit --no-fund

$(DEV)/cuda: | $(DEV)/installed
	$(DEV)/bin/pip install --quiet 'onnxruntime-gpu[cuda,cudnn]'
	@touch $@

$(PLAIN)/installed: pyproject.toml $(PACKAGE_FILES)
	$(PYTHON) -m venv $(PLAIN)
	rm -rf build/lib
	$(PLAIN)/bin/pip install --quiet .
	@touch $@

$(DEV)/installed: pyproject.toml $(PACKAGE_FOLDERS)
	$(PYTHON) -m venv $(DEV)
	$(DEV)/bin/pip install --quiet torch==2.13.0
	$(DEV)/bin/pip install --quiet --editable '.[dev]' --config-settings editable_mode=strict
	@touch $@
