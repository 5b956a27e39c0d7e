// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/* "devlink dev info", and the health reporter for failures of the adapter. */
#include <net/devlink.h>

#include "compat.h"
#include "devlink.h"

struct qprnic_devlink {
	struct qprnic_dev *dev;
	struct devlink_health_reporter *reporter;
	bool in_error;	/* as devlink has it, which it does not tell; under the instance's lock */
};

static int info_get(struct devlink *devlink, struct devlink_info_req *req,
		    struct netlink_ext_ack *extack)
{
	const struct qprnic_devlink *dl = devlink_priv(devlink);
	char serial[2 * ETH_ALEN + 1];

	snprintf(serial, sizeof(serial), "%pm", dl->dev->netdev->perm_addr);
	return devlink_info_serial_number_put(req, serial) ?:
	       devlink_info_version_fixed_put(req, DEVLINK_INFO_VERSION_GENERIC_BOARD_ID,
					      qplib_board_id(&dl->dev->hw)) ?:
	       devlink_info_version_running_put(req, DEVLINK_INFO_VERSION_GENERIC_FW,
						QPLIB_FW_VERSION);
}

static const struct devlink_ops devlink_ops = {
	.info_get = info_get,
};

static int health_recover(struct devlink_health_reporter *reporter, void *context,
			  struct netlink_ext_ack *extack)
{
	struct qprnic_devlink *dl = devlink_health_reporter_priv(reporter);
	int err = dl->dev->recover(dl->dev);

	if (err)
		NL_SET_ERR_MSG_MOD(extack, "the adapter is not back; the driver keeps trying");
	else
		dl->in_error = false;
	return err;
}

static const char *state_text(const struct qprnic_dev *dev)
{
	lockdep_assert_held(&dev->state_lock);

	if (dev->held)
		return "held";
	if (dev->parked)
		return "waiting";
	return qplib_stopped(&dev->hw) ? "restarting" : "running";
}

static int health_diagnose(struct devlink_health_reporter *reporter, struct devlink_fmsg *fmsg,
			   struct netlink_ext_ack *extack)
{
	struct qprnic_devlink *dl = devlink_health_reporter_priv(reporter);
	struct qprnic_dev *dev = dl->dev;

	guard(mutex)(&dev->state_lock);

	devlink_fmsg_string_pair_put(fmsg, "state", state_text(dev));
	/* Whoever holds the function may be resetting it, and its registers with it. */
	if (!dev->held)
		devlink_fmsg_bool_pair_put(fmsg, "answers", qplib_answers(&dev->hw));
	devlink_fmsg_bool_pair_put(fmsg, "rdma", !qplib_dead(&dev->hw));
	devlink_fmsg_bool_pair_put(fmsg, "link", netif_carrier_ok(dev->netdev));
	if (dev->failure.cause[0])
		devlink_fmsg_string_pair_put(fmsg, "last_failure", dev->failure.cause);
	return 0;
}

static void begin_group(struct devlink_fmsg *fmsg, const char *name)
{
	devlink_fmsg_pair_nest_start(fmsg, name);
	devlink_fmsg_obj_nest_start(fmsg);
}

static void end_group(struct devlink_fmsg *fmsg)
{
	devlink_fmsg_obj_nest_end(fmsg);
	devlink_fmsg_pair_nest_end(fmsg);
}

static void put_indices(struct devlink_fmsg *fmsg, struct qplib_ring_indices indices)
{
	devlink_fmsg_u32_pair_put(fmsg, "host_index", indices.host);
	devlink_fmsg_u32_pair_put(fmsg, "adapter_index", indices.adapter);
}

static void put_snapshot(struct devlink_fmsg *fmsg, const struct qplib_snapshot *snapshot)
{
	unsigned int i;

	if (snapshot->cause[0])
		devlink_fmsg_string_pair_put(fmsg, "cause", snapshot->cause);
	begin_group(fmsg, "registers");
	for (i = 0; i < QPLIB_SNAPSHOT_REGISTERS; i++)
		devlink_fmsg_u32_pair_put(fmsg, qplib_snapshot_registers[i].name,
					  snapshot->registers[i]);
	end_group(fmsg);
	begin_group(fmsg, "commands");
	put_indices(fmsg, snapshot->cmd_ring);
	devlink_fmsg_u32_pair_put(fmsg, "last_opcode", snapshot->last_opcode);
	end_group(fmsg);
	begin_group(fmsg, "events");
	put_indices(fmsg, snapshot->eq);
	end_group(fmsg);
}

/* @failure is NULL if a user has asked for the dump, and then it shows the present. */
static int health_dump(struct devlink_health_reporter *reporter, struct devlink_fmsg *fmsg,
		       void *failure, struct netlink_ext_ack *extack)
{
	struct qprnic_devlink *dl = devlink_health_reporter_priv(reporter);
	struct qplib_snapshot now = {};

	guard(mutex)(&dl->dev->state_lock);

	if (!failure && dl->dev->held) {
		NL_SET_ERR_MSG_MOD(extack, "the adapter is being reset or removed");
		return -EBUSY;
	}
	if (!failure)
		qplib_take_snapshot(&dl->dev->hw, &now);
	put_snapshot(fmsg, failure ?: &now);
	return 0;
}

/* There is no grace period by default, since tests make a card fail many times in a row. */
static const struct devlink_health_reporter_ops reporter_ops = {
	.name = "adapter",
	.recover = health_recover,
	.diagnose = health_diagnose,
	.dump = health_dump,
};

void qprnic_devlink_recovered(struct qprnic_dev *dev)
{
	struct qprnic_devlink *dl = dev->devlink;

	devl_lock(priv_to_devlink(dl));
	if (dl->in_error) {
		devlink_health_reporter_recovery_done(dl->reporter);
		devlink_health_reporter_state_update(dl->reporter,
						     DEVLINK_HEALTH_REPORTER_STATE_HEALTHY);
	}
	dl->in_error = false;
	devl_unlock(priv_to_devlink(dl));
}

void qprnic_devlink_report(struct qprnic_dev *dev, const char *cause)
{
	struct qprnic_devlink *dl = dev->devlink;

	/* The function ran before it failed, and devlink would not recover from two errors. */
	qprnic_devlink_recovered(dev);
	devl_lock(priv_to_devlink(dl));
	dl->in_error = true;
	devl_unlock(priv_to_devlink(dl));
	devlink_health_report(dl->reporter, cause, &dev->failure);
}

int qprnic_devlink_register(struct qprnic_dev *dev)
{
	struct qprnic_devlink *dl;
	struct devlink *devlink;
	int err;

	devlink = devlink_alloc(&devlink_ops, sizeof(*dl), dev->hw.dev);
	if (!devlink)
		return -ENOMEM;
	dl = devlink_priv(devlink);
	dl->dev = dev;

	devl_lock(devlink);
	dl->reporter = qprnic_health_reporter_create(devlink, &reporter_ops, dl);
	err = PTR_ERR_OR_ZERO(dl->reporter);
	if (!err)
		devl_register(devlink);
	devl_unlock(devlink);
	if (err)
		devlink_free(devlink);
	else
		dev->devlink = dl;
	return err;
}

void qprnic_devlink_unregister(struct qprnic_dev *dev)
{
	struct devlink *devlink = priv_to_devlink(dev->devlink);

	devl_lock(devlink);
	devl_unregister(devlink);
	devl_health_reporter_destroy(dev->devlink->reporter);
	devl_unlock(devlink);
	devlink_free(devlink);
}
