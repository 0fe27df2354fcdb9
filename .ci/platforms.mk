# Checks of the built package on every platform that x86-64 Debian can run or emulate. docs/install.md lists them.
OUT := build/platforms
SCRIPTS := .ci/platforms
PYTHONS := python312 python313 python314 python315 free-threaded
QUICK_CHECKS := workflows matrix sdist build-messages wheel old-cpu oldest clang macos
SLOW_CHECKS := sqlite fused spark musl mach-o $(PYTHONS) arm macos-arm windows model-files
PLATFORM_CHECKS := $(addprefix check-,$(QUICK_CHECKS) $(SLOW_CHECKS))
PACKAGED := $(SOURCES) pyproject.toml MANIFEST.in README.md $(shell find cgnb examples tests -type f ! -name '*.pyc' ! -name '*.so')

.PHONY: check-platforms check-platforms-quick check-pythons $(PLATFORM_CHECKS)

check-platforms: $(PLATFORM_CHECKS)
check-platforms-quick: $(addprefix check-,$(QUICK_CHECKS))
check-pythons: $(addprefix check-,$(PYTHONS))

# check-NAME is the function of that name in check.sh, and $(OUT)/NAME.ready the one in install.sh.
$(PLATFORM_CHECKS): check-%:
	bash $(SCRIPTS)/check.sh $*

ready = $(patsubst %,$(OUT)/%.ready,$(1))

$(OUT)/%.ready: $(SCRIPTS)/install.sh $(SCRIPTS)/common.sh
	bash $(SCRIPTS)/install.sh $*
	touch $@

# These hold nothing of cgnb, and stay until they are deleted.
$(call ready,tools linters simde zig sqlites pyspark): $(OUT)/%.ready:
	PYTHON=$(PYTHON) bash $(SCRIPTS)/tools.sh $*
	touch $@

$(call ready,musl-toolchain):
	bash $(SCRIPTS)/musl.sh
	touch $@

$(call ready,zig pyspark musl-toolchain): | $(call ready,tools)
$(call ready,sdist): $(call ready,tools) $(PACKAGED)
$(call ready,linux clang macos-arm arm windows $(PYTHONS)): $(call ready,sdist)
$(call ready,portable): $(call ready,linux)
$(call ready,old-cpu oldest spark): $(call ready,portable)
$(call ready,oldest): docs/install.md
$(call ready,macos): $(call ready,clang)
$(call ready,mach-o-x86_64 mach-o-arm64): $(call ready,sdist zig)
$(call ready,musl): $(call ready,sdist musl-toolchain)

test-sanitized: $(call ready,sdist)
test-avx512: $(call ready,sdist simde)
check-workflows: $(call ready,linters)
check-matrix: $(call ready,tools)
check-sdist check-build-messages: $(call ready,linux)
check-wheel check-fused: $(call ready,portable)
check-sqlite: $(call ready,portable sqlites)
check-spark: $(call ready,spark pyspark)
check-mach-o: $(call ready,mach-o-x86_64 mach-o-arm64)
check-model-files: $(call ready,linux old-cpu oldest macos musl arm windows free-threaded)
$(addprefix check-,old-cpu oldest clang macos musl $(PYTHONS) arm macos-arm windows): check-%: $(OUT)/%.ready
