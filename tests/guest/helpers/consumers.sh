#!/bin/bash
# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#
# Usage: consumers.sh serve|prepare|attach|detach|hold|release|share CONSUMER...
#
# Sets the kernel's RDMA consumers up, with small queues and quick reconnects. "serve" and "attach"
# may be repeated, and then do what an administrator must after a card has been away. Servers
# listen on the wildcard address, since Linux ends a listener that is bound to a device with it.
# "hold" stops a client's timers until "release", for NVMe and SRP.
# "share" comes first if the server and the client have one kernel, for RDS.
# To attach SRP, set SERVER_GUID to the server's node GUID, without colons.
set -eu
shopt -s nullglob

readonly CONFIG=/sys/kernel/config DISK_SIZE=$((16 << 20)) SRP_PORT=5555 RETAIN_SECONDS=3600
readonly NVME_ADMIN_SECONDS=12 SRP_COMMAND_SECONDS=5 HELD_SECONDS=3600
# On iWARP a server makes MRs for each entry before it accepts. On busy emulated CPUs, hundreds of
# those commands outlast the caller's 20 s, and every further call then waits for their undoing.
readonly SERVER_DEPTH=32
# Every iWARP port has this one, so ib_srpt would take whichever card was registered first.
readonly IWARP_GUID=0000:0000:0000:0000
readonly DMA_REPORTS=/sys/kernel/debug/dma-api/num_errors
readonly IQN=iqn.2026-01.invalid.qprnic:survival

load_module() {
	[[ -d /sys/module/$1 ]] || modprobe "$@"
}

exists() {
	(($#))
}

write_to_each() {
	local value=$1 file

	shift
	for file; do
		echo "$value" >"$file"
	done
}

make_backstore() {
	local store=$CONFIG/target/core/fileio_0/$1

	[[ ! -d $store ]] || return 0
	truncate --size $DISK_SIZE "/tmp/$1.disk"
	mkdir -p "$store"
	echo "fd_dev_name=/tmp/$1.disk,fd_dev_size=$DISK_SIZE" >"$store/control"
	echo 1 >"$store/enable"
}

# What a client can do before its server is up.
prepare() {
	case $1 in
	# NVMe waits this out if its server goes while it connects or disconnects.
	nvme) load_module nvme_core admin_timeout=$NVME_ADMIN_SECONDS && load_module nvme_rdma ;;
	nfs) load_module rpcrdma && load_module nfsv4 ;;
	srp) load_module sd_mod && load_module ib_srp reconnect_delay=1 ch_count=1 ;;
	iser) load_module sd_mod && load_module ib_iser && start_iscsid ;;
	esac
}

serve_nvme() {
	local subsystem=$CONFIG/nvmet/subsystems/survival port=$CONFIG/nvmet/ports/2

	load_module nvmet_rdma
	[[ ! -d $port ]] || return 0
	truncate --size $DISK_SIZE /tmp/nvme.disk
	mkdir $subsystem $subsystem/namespaces/1 $port
	echo 1 >$subsystem/attr_allow_any_host
	echo /tmp/nvme.disk >$subsystem/namespaces/1/device_path
	echo 1 >$subsystem/namespaces/1/buffered_io
	# The same disk after a reboot, or the host would not take it back.
	echo 71707270-0000-4000-8000-000000000001 >$subsystem/namespaces/1/device_uuid
	echo 1 >$subsystem/namespaces/1/enable
	echo rdma >$port/addr_trtype
	echo ipv4 >$port/addr_adrfam
	echo 0.0.0.0 >$port/addr_traddr
	echo 4421 >$port/addr_trsvcid
	ln -s $subsystem $port/subsystems/
}

attach_nvme() {
	exists /sys/class/nvme/nvme* ||
		nvme connect --transport rdma --traddr "$QPRNIC_PEER" --trsvcid 4421 --nqn survival \
			--nr-io-queues 1 --queue-size 16 --reconnect-delay 1 --keep-alive-tmo 10
}

detach_nvme() {
	nvme disconnect --nqn survival
}

set_nvme_timeouts() {
	echo "$1" >/sys/module/nvme_core/parameters/admin_timeout
	write_to_each $(($1 * 1000)) /sys/class/nvme/nvme*/admin_timeout
	write_to_each $(($2 * 1000)) /sys/class/nvme/nvme*/nvme*/queue/io_timeout
}

# nvme_rdma reads freed memory if its card is removed while a controller reconnects.
hold_nvme() {
	set_nvme_timeouts $HELD_SECONDS $HELD_SECONDS
	write_to_each $HELD_SECONDS /sys/class/nvme/nvme*/reconnect_delay
}

# A controller that has outlived its card would wait out the long delay, so "attach" makes another.
release_nvme() {
	set_nvme_timeouts $NVME_ADMIN_SECONDS 30
	detach_nvme
}

serve_nfs() {
	load_module rpcrdma
	[[ ! -e /mnt/exported/disk ]] || return 0
	mkdir -p /mnt/exported
	mount -t tmpfs tmpfs /mnt/exported
	truncate --size $DISK_SIZE /mnt/exported/disk
	mount -t nfsd nfsd /proc/fs/nfsd
	echo $SERVER_DEPTH >/proc/sys/sunrpc/svc_rdma/max_requests
	exportfs -o rw,fsid=0,no_root_squash,insecure "$QPRNIC_PEER:/mnt/exported"
	setsid rpc.mountd --no-nfs-version 3 --foreground &>/dev/null &
	rpc.nfsd --no-nfs-version 3 --grace-time 10 --rdma=20049 2
}

attach_nfs() {
	[[ $(</proc/mounts) != *" /mnt/nfs "* ]] || return 0
	mkdir -p /mnt/nfs
	mount -t nfs -o vers=4.2,proto=rdma,port=20049,retry=0,timeo=50 "$QPRNIC_PEER:/" /mnt/nfs
}

detach_nfs() {
	[[ $(</proc/mounts) != *" /mnt/nfs "* ]] || umount --no-canonicalize --internal-only /mnt/nfs
}

# ib_srpt ties a target port to one registration of the RDMA device, so it is made anew.
serve_srp() {
	local gid group acl registration

	load_module ib_srpt
	registration=$(stat --dereference --format=%i "/sys/class/infiniband/$QPRNIC_DEV")
	[[ ! -e /run/srpt-$registration ]] || return 0
	make_backstore srp
	gid=$(<"/sys/class/infiniband/$QPRNIC_DEV/ports/1/gids/0")
	if [[ $gid == *:$IWARP_GUID ]]; then
		# Under the port's GID, an initiator is known by its own port's GUID.
		group=$CONFIG/target/srpt/0x${gid//:/}/tpgt_1
		acl=$group/acls/0x0000000000000000${IWARP_GUID//:/}
	else
		# Under the port's GUID, an initiator is known by the address that it has called.
		group=$CONFIG/target/srpt/${gid: -19}/tpgt_1
		acl=$group/acls/$QPRNIC_ADDR
	fi
	if [[ -d $group ]]; then
		rm "$acl/lun_0/disk" "$group/lun/lun_0/disk"
		rmdir "$acl/lun_0" "$acl" "$group/lun/lun_0" "$group" "${group%/*}"
	fi
	mkdir -p "$group/lun/lun_0" "$acl/lun_0"
	ln -s $CONFIG/target/core/fileio_0/srp "$group/lun/lun_0/disk"
	ln -s "$group/lun/lun_0" "$acl/lun_0/disk"
	echo $SERVER_DEPTH >"$group/attrib/srp_sq_size"
	echo $SRP_PORT >$CONFIG/target/srpt/discovery_auth/rdma_cm_port
	echo 1 >"$group/enable"
	: >"/run/srpt-$registration"
}

attach_srp() {
	exists /sys/class/srp_remote_ports/* ||
		echo "id_ext=$SERVER_GUID,ioc_guid=$SERVER_GUID,dest=$QPRNIC_PEER:$SRP_PORT,queue_size=16" \
			>"/sys/class/infiniband_srp/srp-$QPRNIC_DEV-1/add_target"
	# On RoCE, a command that the server's card took with it is missed only by its timeout.
	write_to_each $SRP_COMMAND_SECONDS /sys/class/scsi_disk/*:0/device/timeout
}

# If ib_srp cannot make a QP when it reconnects, it frees its send buffers twice. It reconnects
# after an error and after a command's timeout, and must do neither while its own card is dead.
hold_srp() {
	write_to_each off /sys/class/srp_remote_ports/*/reconnect_delay
	write_to_each $HELD_SECONDS /sys/class/scsi_disk/*:0/device/timeout
}

release_srp() {
	write_to_each 1 /sys/class/srp_remote_ports/*/reconnect_delay
	write_to_each $SRP_COMMAND_SECONDS /sys/class/scsi_disk/*:0/device/timeout
}

detach_srp() {
	write_to_each 1 /sys/class/srp_remote_ports/*/delete
	while exists /sys/class/srp_remote_ports/*; do sleep 0.1; done
}

serve_iser() {
	local group=$CONFIG/target/iscsi/$IQN/tpgt_1

	load_module ib_isert
	[[ ! -d $group ]] || return 0
	make_backstore iser
	mkdir -p $group/lun/lun_1
	# A portal also listens with TCP, which must not hold the port that iWARP needs.
	unshare --net mkdir $group/np/0.0.0.0:3260
	ln -s $CONFIG/target/core/fileio_0/iser $group/lun/lun_1/disk
	# When this timer expires, the target takes a mutex within it.
	echo $RETAIN_SECONDS >$group/param/DefaultTime2Retain
	echo 0 >$group/attrib/authentication
	echo 0 >$group/attrib/demo_mode_write_protect
	echo 1 >$group/attrib/generate_node_acls
	echo 1 >$group/np/0.0.0.0:3260/iser
	echo 1 >$group/enable
}

iscsi_node() {
	iscsiadm --mode node --targetname $IQN --portal "$QPRNIC_PEER" --interface iser "$@"
}

start_iscsid() {
	[[ ! -e /run/iscsid.pid ]] || return 0
	mkdir -p /run/lock/iscsi
	echo "InitiatorName=$IQN-client" >/etc/iscsi/initiatorname.iscsi
	printf '%s\n' "node.session.cmds_max = 16" "node.session.initial_login_retry_max = 1" \
		"node.session.iscsi.DefaultTime2Retain = $RETAIN_SECONDS" >/etc/iscsi/iscsid.conf
	iscsid
	iscsi_node --op new
}

attach_iser() {
	exists /sys/class/iscsi_session/* || iscsi_node --login
}

detach_iser() {
	! exists /sys/class/iscsi_session/* || iscsi_node --logout
}

# RDS makes an rdma_cm ID when a caller is new to it, within the listener's handler. lockdep takes
# that for a deadlock and turns itself off. So no caller is let in before we have called it.
serve_rds() {
	if [[ ! -d /sys/module/rds_rdma ]]; then
		qprnicctl fault add "$QPRNIC_ADAPTER" refuse-connection >/dev/null
		modprobe rds_rdma
		load ping "$QPRNIC_ADDR" "$QPRNIC_PEER"
		qprnicctl fault clear "$QPRNIC_ADAPTER" >/dev/null
	fi
	shorten_rds_attempts
}

# Both ends call, and reject each other unless an attempt is shorter than their backoff of at most
# a second. An attempt maps a header for each entry, which is slow under the checkers.
shorten_rds_attempts() {
	echo 64 >/proc/sys/net/rds/ib/max_send_wr
	echo 128 >/proc/sys/net/rds/ib/max_recv_wr
}

share_rds() {
	qprnicctl fault add guest1 refuse-connection >/dev/null
	qprnicctl fault add guest2 refuse-connection >/dev/null
	modprobe rds_rdma
	shorten_rds_attempts
	# With both ends and qprnicd on the same CPUs, even a short attempt takes seconds.
	echo 16000 >/proc/sys/net/rds/reconnect_max_delay_ms
	echo 2000 >/proc/sys/net/rds/reconnect_min_delay_ms
	load ping "$QPRNIC_ADDR" "$QPRNIC_PEER"
	load ping "$QPRNIC_PEER" "$QPRNIC_ADDR"
	qprnicctl fault clear >/dev/null
}

attach_rds() {
	serve_rds
}

# A connection lasts as long as the module.
detach_rds() {
	:
}

# Two consumers break the DMA API's rules on any card, and the checker would name this one:
# isert_create_send_desc() syncs a buffer before it is mapped, and rds_dma_hdr_free() unmaps in
# another direction than was mapped. The other labs check the driver's own use.
[[ ! -e $DMA_REPORTS ]] || echo 0 >$DMA_REPORTS

action=$1
shift
for consumer; do
	if [[ $action == prepare ]]; then prepare "$consumer"; else "${action}_$consumer"; fi
done
