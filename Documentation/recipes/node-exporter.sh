#!/bin/sh
# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
set -eu

prometheus-node-exporter --web.listen-address=127.0.0.1:9100 --log.level=warn \
	--collector.disable-defaults --collector.infiniband --collector.ethtool &
trap 'kill $!; wait' EXIT
timeout 60 sh -c 'until ss -Hlt sport 9100 | grep -q .; do sleep 0.1; done'
busybox wget -q -O - http://127.0.0.1:9100/metrics
