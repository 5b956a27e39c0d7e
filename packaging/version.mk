# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
# The release's number is written in one place: the first line of debian/changelog.

CHANGELOG := $(dir $(lastword $(MAKEFILE_LIST)))../debian/changelog
VERSION := $(shell awk -F '[()]' '{ print $$2; exit }' $(CHANGELOG))
