# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
# What goes where, for "make install" and the Debian packages. See Documentation/install.md.

include packaging/version.mk

PREFIX ?= /usr/local
LIBDIR ?= $(PREFIX)/lib
# Not under PREFIX, because libibverbs looks for providers in one folder only.
SYSCONFDIR ?= /etc
RST2MAN ?= rst2man

TO := $(DESTDIR)$(PREFIX)
TO_PROVIDER := $(DESTDIR)$(LIBDIR)/libibverbs
TO_PROVIDER_LIST := $(DESTDIR)$(SYSCONFDIR)/libibverbs.d
TO_DRIVER := $(TO)/src/qprnic-$(VERSION)
DRIVER_SOURCES := Kbuild Kconfig slot/Kbuild tests/kunit/Kbuild \
	$(wildcard *.[ch] include/*.h include/uapi/*.h slot/*.[ch] tests/kunit/*.[ch])

.PHONY: programs provider install-programs install-provider install-driver uninstall \
	install-lab-man-page

# The lab builds for Debian 13. Given a library's folder, this machine's compiler does instead.
ifdef VFIO_USER
PROGRAMS := build/native/adapter
programs:
	$(MAKE) -C adapter O=../$(PROGRAMS) VFIO_USER=$(abspath $(VFIO_USER))
else
PROGRAMS := build/adapter
programs: $(BUILT)
endif

ifdef RDMA_CORE
PROVIDER := build/native/provider
provider:
	$(MAKE) -C provider O=../$(PROVIDER) RDMA_CORE=$(abspath $(RDMA_CORE))
else
PROVIDER := build/provider
provider: $(BUILT)
endif

# After "make", "sudo make install" finds this up to date, and so makes no lab for root.
$(BUILT): $(CHANGELOG) $(shell find adapter provider include -type f)
	@$(LAB) build adapter provider
	@touch $@

# $(call fill,TEMPLATE,DESTINATION)
fill = sed -e 's|@VERSION@|$(VERSION)|g' -e 's|@PREFIX@|$(PREFIX)|g' $(1) | \
	install -D -m 644 /dev/stdin "$(2)"

# $(call man_page,PROGRAM,SECTION). Through a variable, because a pipe would hide rst2man's failure.
man_page = page=$$(sed '/^:Manual section:/i :Version: qprnic $(VERSION)' \
	Documentation/man/$(1).$(2).rst | $(RST2MAN) --halt=warning) && \
	printf '%s\n' "$$page" | install -D -m 644 /dev/stdin "$(TO)/share/man/man$(2)/$(1).$(2)"

# $(call must_load,FILE,VARIABLE). What is staged in DESTDIR may be meant for another machine.
must_load = [ -n "$(DESTDIR)" ] || ! ldd -r $(1) 2>&1 | grep -E 'not found|undefined symbol' || \
	{ echo "this machine lacks the libraries above; install them, or set $(2) to build for it" >&2; \
	exit 1; }

install-programs: programs
	@command -v $(RST2MAN) >/dev/null || \
		{ echo "the man pages need $(RST2MAN); install python3-docutils" >&2; exit 1; }
	@$(call must_load,$(PROGRAMS)/qprnicd $(PROGRAMS)/qprnicctl,VFIO_USER)
	install -D -t "$(TO)/bin" $(PROGRAMS)/qprnicd $(PROGRAMS)/qprnicctl
	$(call man_page,qprnicctl,1)
	$(call man_page,qprnicd,8)
	$(call fill,packaging/qprnicd.service,$(TO)/lib/systemd/system/qprnicd.service)
	$(call fill,packaging/qprnicd-slot.service,$(TO)/lib/systemd/system/qprnicd-slot.service)
	install -D -t "$(TO)/share/qprnicd" packaging/slot-up
	install -D -m 644 packaging/qprnic-slot.rules "$(TO)/lib/udev/rules.d/70-qprnic-slot.rules"
	install -D -m 644 packaging/qprnicd.sysusers "$(TO)/lib/sysusers.d/qprnicd.conf"
	install -D -m 644 -t "$(TO)/share/qprnicd" packaging/qprnic.rules.yml
	install -D -m 644 -t "$(TO)/share/doc/qprnicd" debian/copyright

# For the Debian package of the lab, whose other files come from its wheel.
install-lab-man-page:
	$(call man_page,qprnic-lab,1)

install-provider: LIBRARY = $$(ls -t $(PROVIDER)/libqprnic-rdmav*.so | head -n 1)
install-provider: provider
	@$(call must_load,$(LIBRARY),RDMA_CORE)
	install -D -m 644 -t "$(TO_PROVIDER)" $(LIBRARY)
	echo "driver $(LIBDIR)/libibverbs/libqprnic" | \
		install -D -m 644 /dev/stdin "$(TO_PROVIDER_LIST)/qprnic.driver"

install-driver:
	for file in $(DRIVER_SOURCES); do install -D -m 644 $$file "$(TO_DRIVER)/$$file" || exit; done
	$(call fill,packaging/dkms.conf,$(TO_DRIVER)/dkms.conf)

uninstall: ## remove what "make install" put there
	rm -f "$(TO)/bin/qprnicd" "$(TO)/bin/qprnicctl" \
		"$(TO)/share/man/man1/qprnicctl.1" "$(TO)/share/man/man8/qprnicd.8" \
		"$(TO)/lib/systemd/system/qprnicd.service" "$(TO)/lib/sysusers.d/qprnicd.conf" \
		"$(TO)/lib/systemd/system/qprnicd-slot.service" \
		"$(TO)/lib/udev/rules.d/70-qprnic-slot.rules" \
		"$(TO_PROVIDER)"/libqprnic-rdmav*.so "$(TO_PROVIDER_LIST)/qprnic.driver"
	rm -rf "$(TO_DRIVER)" "$(TO)/share/qprnicd" "$(TO)/share/doc/qprnicd"
