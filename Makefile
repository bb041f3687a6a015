PYTHON ?= python3
BIN := .venv/bin

.PHONY: install demo test weights

install: .venv/installed

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --constraint constraints.txt --editable '.[dev]'
	touch $@

demo: install
	$(BIN)/prostate-node demo

test: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache
	$(BIN)/pytest

# The starter bundle. ProstateX-0000 and 0207 are for testing, and must never be listed here.
DATA ?= ../shared/data
BUNDLE ?= prostate_node/pipeline/models/starter
CANCER_FREE := $(addprefix $(DATA)/studies/ProstateX-,0001 0003 0004 0006 0007 0009)

weights: install
	$(BIN)/prostate-node train series $(CANCER_FREE) --out $(BUNDLE)
	$(BIN)/prostate-node train anatomy $(DATA)/nci-isbi --out $(BUNDLE)
	$(BIN)/prostate-node train lesions $(CANCER_FREE) --out $(BUNDLE)
