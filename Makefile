# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#
# Entry points only. The kernel's build system reads Kbuild, and tools/ does the rest.

LAB := tools/qprnic-lab
DEV := tools/qprnic-dev
PYTEST := $(LAB) exec -- python3 -m pytest
ON_TWO_CORES := --numprocesses=2 --dist=loadgroup
BUILT := build/built

.PHONY: all deb install run bench check test test-long test-hosts fuzz lint format clean help

all: ## build the driver, the adapter and the provider into build/
	@$(LAB) build
	@touch $(BUILT)

deb: ## build the Debian 13 packages into build/deb/
	@$(DEV) deb

install: install-programs install-provider install-driver ## install under DESTDIR and PREFIX

include packaging/install.mk

run: ## boot two guests, move data and check the counters; ARGS=--full shows every view
	@$(LAB) demo $(ARGS)

bench: ## measure speed and scale; ARGS goes to "qprnic-dev bench"
	@$(DEV) bench $(ARGS)

check: ## the quick loop: lint what changed, run the host tests and boot one pair of guests
	@$(DEV) setup pytest
	@$(PYTEST) --quick $(ON_TWO_CORES) $(ARGS)

test: ## run the linters and the tests; ARGS goes to pytest
	@$(DEV) setup pytest
	@$(PYTEST) -m "not long" $(ON_TWO_CORES) $(ARGS)

test-long: ## run the tests that are too slow for "make test"
	@$(DEV) setup pytest
	@$(if $(ARGS),,$(MAKE) --no-print-directory test-hosts)
	@! found=$$(command -v micromamba) || install -C -D "$$found" build/micromamba
	@$(PYTEST) -m long $(ARGS)

test-hosts: ## as root, run "make run" on fresh Debian machines; ARGS names them
	@$(LAB) setup build
	@PYTHONPATH=tools:tests python3 -B -m hosts.fresh_machines $(ARGS)

fuzz: ## run each fuzzer, or only TARGET, for SECONDS (600)
	@$(DEV) setup lint
	@$(LAB) exec -- make --silent -C tests/fuzz run $(if $(TARGET),TARGET=$(TARGET)) \
		$(if $(SECONDS),SECONDS=$(SECONDS))

lint: ## run the linters alone
	@$(DEV) setup lint
	@$(PYTEST) tests/lint $(ARGS)

format: ## reformat the Python and the user-space C
	@$(DEV) format

clean: ## remove build/; the lab's cache stays
	rm -rf build

help: ## show this list
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "make %-10s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)
