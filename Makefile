# Every target sets up what it needs in .venv.
PYTHON ?= python3
BIN := .venv/bin
SOURCES := setup.py cgnb/__init__.py $(wildcard src/*/*.* src/loops/simd/*)

.PHONY: demo test lint docs bench targets build test-uwsgi test-sanitized test-avx512 checks-in-venv clean

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/built: $(SOURCES) pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	$(BIN)/python -m compileall -q cgnb
	touch $@

.venv/demo: | $(BIN)/python
	$(BIN)/python -m pip install --quiet scikit-learn
	touch $@

.venv/lint: | $(BIN)/python
	$(BIN)/python -m pip install --quiet ruff cython-lint mypy import-linter
	touch $@

# The packages of one of pyproject.toml's extras.
.venv/extra-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -c "import tomllib; \
	print(*tomllib.load(open('pyproject.toml', 'rb'))['project']['optional-dependencies']['$*'], sep='\n')" > $@.txt
	$(BIN)/python -m pip install --quiet -r $@.txt
	touch $@

build: .venv/built

demo: build .venv/demo
	$(BIN)/python examples/demo.py

# Threads that spin while they wait would slow the other process.
test: build .venv/extra-test
	OMP_WAIT_POLICY=passive $(BIN)/python -m pytest --numprocesses 2

# pip compiles uWSGI, which not every system can do, so `make test` skips this test until it is there.
test-uwsgi: build .venv/extra-test
	$(BIN)/python -m pip install --quiet uwsgi
	$(BIN)/python -m pytest -k uwsgi tests/runtime

docs: .venv/extra-docs
	$(BIN)/mkdocs build --strict

lint: build .venv/lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	PATH="$(CURDIR)/$(BIN):$$PATH" cython-lint src/*/*.pyx src/*/*.px[di]
	$(BIN)/mypy
	$(BIN)/python -m mypy.stubtest --mypy-config-file pyproject.toml --ignore-disjoint-bases \
		--allowlist .ci/stubtest.txt cgnb._runtime.compiled cgnb._runtime.cpu
	$(BIN)/lint-imports

# One after another, since they all install into .venv.
checks-in-venv:
	for target in test-uwsgi test lint docs demo; do $(MAKE) --jobs 1 $$target || exit; done

bench: build .venv/extra-bench
	env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE $(BIN)/python benchmarks/speed.py $(ARGS)

targets: build .venv/demo
	env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE $(BIN)/python benchmarks/targets.py $(ARGS)

test-sanitized test-avx512: test-%:
	PYTHON=$(PYTHON) bash .ci/variants.sh $*

clean:
	rm -rf build dist wheelhouse cgnb/_runtime/*.so *.egg-info .venv/built

-include .ci/platforms.mk
