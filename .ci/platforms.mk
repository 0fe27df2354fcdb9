# Checks of the built package on every platform that x86-64 Debian can run or emulate. docs/install.md lists them.
OUT := build/platforms
SCRIPTS := .ci/platforms
QUICK_CHECKS := workflows matrix sdist build-messages wheel old-cpu oldest-numpy macos
SLOW_CHECKS := arm macos-arm windows pythons model-files
PLATFORM_CHECKS := $(addprefix check-,$(QUICK_CHECKS) $(SLOW_CHECKS))
PACKAGED := $(SOURCES) pyproject.toml MANIFEST.in README.md $(shell find cgnb examples tests -type f ! -name '*.pyc' ! -name '*.so')

.PHONY: check-platforms check-platforms-quick $(PLATFORM_CHECKS)

check-platforms: $(PLATFORM_CHECKS)
check-platforms-quick: $(addprefix check-,$(QUICK_CHECKS))

# check-NAME is the function of that name in check.sh, and $(OUT)/NAME.ready the one in install.sh.
$(PLATFORM_CHECKS): check-%:
	bash $(SCRIPTS)/check.sh $*

$(OUT)/%.ready: $(SCRIPTS)/install.sh $(SCRIPTS)/common.sh
	PYTHON=$(PYTHON) bash $(SCRIPTS)/install.sh $*
	touch $@

ready = $(patsubst %,$(OUT)/%.ready,$(1))

$(call ready,sdist): $(call ready,tools) $(PACKAGED)
$(call ready,linux macos macos-arm arm windows python312 python313 newest free-threaded): $(call ready,sdist)
$(call ready,portable): $(call ready,linux)
$(call ready,old-cpu oldest-numpy): $(call ready,portable)

test-sanitized test-oldest-sklearn: $(call ready,sdist)
test-avx512: $(call ready,sdist simde)
check-workflows: $(call ready,linters)
check-matrix: $(call ready,tools)
check-sdist: $(call ready,linux)
check-build-messages: $(call ready,sdist)
check-wheel: $(call ready,portable)
check-old-cpu: $(call ready,old-cpu)
check-oldest-numpy: $(call ready,oldest-numpy)
check-macos: $(call ready,macos)
check-macos-arm: $(call ready,macos-arm)
check-arm: $(call ready,arm)
check-windows: $(call ready,windows)
check-pythons: $(call ready,python312 python313 newest free-threaded)
check-model-files: $(call ready,linux old-cpu oldest-numpy macos arm windows free-threaded)
