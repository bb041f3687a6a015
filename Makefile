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
BACKGROUNDS := $(addprefix $(DATA)/studies/ProstateX-,0001 0003 0006 0007 0009)
# Its benign finding looks just like a cancer, and would teach the network to pass real ones over.
LOOK_ALIKE := $(DATA)/studies/ProstateX-0004

weights: install
	$(BIN)/prostate-node train series $(BACKGROUNDS) $(LOOK_ALIKE) --out $(BUNDLE)
	$(BIN)/prostate-node train anatomy $(DATA)/nci-isbi --out $(BUNDLE)
	$(BIN)/prostate-node train lesions $(BACKGROUNDS) --out $(BUNDLE)
	$(BIN)/prostate-node train anatomy $(DATA)/nci-isbi --out $(BUNDLE) --add --seed 1 --steps 6000
