PYTHON ?= python3
VENV ?= .venv
DATA ?= ../shared/data
BIN := $(VENV)/bin
INSTALLED := $(VENV)/installed

.PHONY: install prepare demo test lint bench flash

install: $(INSTALLED)

$(INSTALLED): pyproject.toml constraints.txt
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@

prepare: $(INSTALLED)
	$(BIN)/chirpfix prepare

demo: $(INSTALLED)
	$(BIN)/chirpfix demo

test: $(INSTALLED)
	$(BIN)/pytest -n 2

bench: $(INSTALLED)
	@$(BIN)/python benchmarks/run.py '$(DATA)' $(if $(ONLY),--only $(ONLY))

flash: $(INSTALLED)
	@$(BIN)/chirpfix flash $(if $(BOARD),--board '$(BOARD)') $(if $(PORT),--port '$(PORT)') $(if $(SITE),--site '$(SITE)') \
		$(if $(ROLE),--role '$(ROLE)') $(if $(NAMES),--names '$(NAMES)')

# The stubs replace parts of the standard library, so they are kept out of the environment's packages.
$(VENV)/micropython-stubs: $(INSTALLED)
	$(BIN)/pip install --quiet --upgrade --target $@ micropython-esp32-stubs==1.29.0.post1

lint: $(INSTALLED) $(VENV)/micropython-stubs
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/mypy --config-file firmware/mypy.ini
	$(BIN)/lint-imports --no-cache --no-logo
