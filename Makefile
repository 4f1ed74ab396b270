ifeq ($(OS),Windows_NT)
PYTHON ?= python
BIN := .venv/Scripts
else
PYTHON ?= python3
BIN := .venv/bin
endif
# A target installs what it needs: $(WITH)-site is capkit with that extra, and $(READY) with all.
WITH := .venv/with
READY := .venv/installed
INSTALL := $(BIN)/python -m pip install --disable-pip-version-check
# constraints.txt has the versions that we have tested. VERSIONS=newest does without it.
TESTED := $(if $(filter newest,$(VERSIONS)),,-c constraints.txt)
# make lab TORCH=cpu takes that build of torch, or one such as cu126: see docs/install.md.

.PHONY: install lab test test-kit lint mutations packaging lessons figures site

install: $(READY)

.venv/created:
	@$(PYTHON) -c "import sys; sys.version_info >= (3, 11) or sys.exit('capkit needs Python 3.11 or later, and $(notdir $(PYTHON)) is %d.%d. Install a newer one and name it, as in: make PYTHON=python3.12' % sys.version_info[:2])"
	@$(PYTHON) -c "import sys, platform; (sys.platform, platform.machine()) == ('darwin', 'x86_64') and sys.exit('PyPI has no recent torch for Intel Macs, or for an Intel Python on Apple silicon. See docs/install.md.')"
	$(PYTHON) -m venv .venv
ifdef TORCH
	$(INSTALL) torch torchvision --index-url https://download.pytorch.org/whl/$(TORCH)
endif
	touch $@

$(WITH)-%: pyproject.toml constraints.txt | .venv/created
	$(INSTALL) $(TESTED) -e '.[$*]'
	@# nbgrader's menus would only puzzle a student.
	@if $(BIN)/python -m pip show --quiet nbgrader 2>/dev/null; then \
		$(BIN)/jupyter labextension disable @jupyter/nbgrader 2>/dev/null; \
		for name in formgrader validate_assignment assignment_list course_list; do \
		$(BIN)/jupyter server extension disable --sys-prefix nbgrader.server_extensions.$$name 2>/dev/null; done; fi
	touch $@

$(READY): $(WITH)-dev
	touch $@ $(addprefix $(WITH)-,dicom kit-tests marking site)

# Run this once `make test VERSIONS=newest` passes in a new .venv. torch's build depends on the
# machine, so it is left free, with the packages whose versions it dictates.
.PHONY: constraints
constraints:
	{ echo "# The versions that we have tested. 'make constraints' writes this file."; \
	  $(BIN)/python -m pip freeze --exclude-editable \
	  | grep -viE '^((torch|torchvision|triton|sympy|mpmath|setuptools)[= ]|nvidia-|cuda-)'; } > constraints.txt

# A copy, which git ignores, so that the assignments' solutions are out of JupyterLab's sight.
lab: $(WITH)-dicom
	$(BIN)/capkit lab capkit-lessons

test: $(READY)
	$(BIN)/pytest -n 2 --dist worksteal --durations 15

test-kit: $(WITH)-kit-tests
	$(BIN)/pytest tests/objectives tests/kit

# The CUDA tests, the replication in folds and the `paper` presets. It ends in a table of verdicts.
.PHONY: gpu
REPLICATION := $(BIN)/python docs/replication
gpu: $(READY)
	$(BIN)/python -c "import capkit; capkit.choose_device('cuda')"
	$(BIN)/pytest -m cuda
	$(BIN)/python -c "import capkit; capkit.fetch('idrid'); capkit.fetch('zenodo-dr-7')"
	$(REPLICATION)/train.py ablation long short paper --runs runs/gpu/runs --records runs/gpu/records
	$(REPLICATION)/score.py --records runs/gpu/records --tables runs/gpu/tables

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

mutations: $(READY)
	$(BIN)/pytest -n 2 -m mutation -v

packaging: $(READY)
	$(BIN)/pytest -m packaging -v

# The lowest versions that pyproject.toml allows, in an environment of their own.
.PHONY: floors
FLOORS ?= build/floors
QUICK := tests/objectives tests/kit tests/evaluation tests/data tests/runs/test_predict.py tests/test_cli.py
floors:
	$(PYTHON) -m venv $(FLOORS)
	$(FLOORS)/bin/python -m pip install uv
	$(FLOORS)/bin/uv pip compile pyproject.toml --extra dicom --extra marking --python $(FLOORS) \
		--resolution lowest-direct --no-deps --no-annotate > $(FLOORS)/floors.txt
	$(FLOORS)/bin/uv pip install --python $(FLOORS) -r $(FLOORS)/floors.txt -e '.[kit-tests]' openpyxl xlwt
	$(FLOORS)/bin/pytest $(QUICK)
	$(FLOORS)/bin/capkit fetch idrid
	rm -rf $(FLOORS)/run
	$(FLOORS)/bin/capkit train cap-wae --data idrid --set frozen=true --out $(FLOORS)/run

# With no data set in sight, DATA="auto" gives simulated eyes, and no real photograph is committed.
lessons: $(WITH)-dicom
	CAPKIT_DATA=.venv/no-data $(BIN)/capkit run-lessons --fresh --out notebooks

# See docs/teaching.md. The shell reads the folder's name, so that it may hold spaces or quotes.
.PHONY: handouts marks
handouts: $(WITH)-marking
	@$(BIN)/python docs/assignments/marking.py handouts build/handouts

marks: $(WITH)-marking
	@$(BIN)/python docs/assignments/marking.py marks "$${SUBMISSIONS:?name the folder, as in: make marks SUBMISSIONS=../handed-in}"

figures: $(READY)
	$(BIN)/python figures/redraw.py

site: $(WITH)-site docs/site/node_modules/.package-lock.json
	$(BIN)/python docs/site/make.py
	@echo "To read it: $(BIN)/python -m http.server --bind 127.0.0.1 --directory build/site/html"

docs/site/node_modules/.package-lock.json: docs/site/package-lock.json
	cd docs/site && npm ci --ignore-scripts --no-audit --no-fund
