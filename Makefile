PYTHON ?= python3
VENV ?= .venv
DATA ?= ../shared/data
BIN := $(VENV)/bin
INSTALLED := $(VENV)/installed

.PHONY: install install-server prepare demo test lint bench scorecard flash

install: $(INSTALLED)

$(INSTALLED): pyproject.toml constraints.txt
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@

# What training, reports and the simulator need. host/chirpfix/core/light_install.py explains their absence.
NOT_ON_A_SERVER := tensorflow|keras|scikit-learn|threadpoolctl|matplotlib|py-rattler

install-server:
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -c 'import tomllib; print(*tomllib.load(open("pyproject.toml", "rb"))["project"]["dependencies"], sep="\n")' \
		| grep -Ev '^($(NOT_ON_A_SERVER))' > $(VENV)/server-requirements.txt
	$(BIN)/pip install --quiet --constraint constraints.txt --requirement $(VENV)/server-requirements.txt \
		$(if $(POSTGRES),'psycopg[binary]')
	$(BIN)/pip install --quiet --no-deps --editable .

prepare: $(INSTALLED)
	$(BIN)/chirpfix prepare

demo: $(INSTALLED)
	$(BIN)/chirpfix demo

test: $(INSTALLED)
	$(BIN)/pytest -n 2 --dist worksteal

bench: $(INSTALLED)
	@$(BIN)/python benchmarks/run.py '$(DATA)' $(if $(ONLY),--only $(ONLY))

scorecard: $(INSTALLED)
	@$(BIN)/python benchmarks/scorecard '$(DATA)' $(if $(ONLY),--only $(ONLY))

flash: $(INSTALLED)
	@$(BIN)/chirpfix flash $(if $(BOARD),--board '$(BOARD)') $(if $(PORT),--port '$(PORT)') $(if $(SITE),--site '$(SITE)') \
		$(if $(ROLE),--role '$(ROLE)') $(if $(SCAN),--scan '$(SCAN)') $(if $(NAMES),--names '$(NAMES)')

# The stubs replace parts of the standard library, so they are kept out of the environment's packages.
$(VENV)/micropython-stubs: $(INSTALLED)
	$(BIN)/pip install --quiet --upgrade --target $@ micropython-esp32-stubs==1.29.0.post1

# Only `lint` needs Node. A lock file would name a registry, so package.json has exact versions.
node_modules: package.json
	npm install --silent --no-package-lock
	touch $@

lint: $(INSTALLED) $(VENV)/micropython-stubs node_modules
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/mypy --config-file firmware/mypy.ini
	$(BIN)/lint-imports --no-cache --no-logo
	node_modules/.bin/biome check --error-on-warnings
	node_modules/.bin/tsc
