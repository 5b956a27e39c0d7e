// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/* Passes a process's notes to the adapter, which learns from the driver only whose they are. */
#include "ib_explain.h"
#include "ib_unmap.h"
#include "ib_verbs.h"

#define UVERBS_MODULE_NAME qprnic
#include <rdma/uverbs_named_ioctl.h>

static int send_note(struct qprnic_ucontext *context, struct qprnic_cmd *cmd)
{
	cmd->note.owner = qprnic_owner_of(NULL);
	cmd->note.doorbell_page = cpu_to_le16(qprnic_doorbell_page(context));
	return qplib_cmd(&to_qprnic(context->ibcontext.device)->hw, cmd);
}

void qprnic_note_closed(struct qprnic_ucontext *context)
{
	struct qprnic_cmd cmd = qplib_cmd_init(QPRNIC_CMD_NOTE, 0);

	cmd.note.note.kind = QPRNIC_NOTE_CLOSED;
	if (READ_ONCE(context->has_notes))
		send_note(context, &cmd);
}

static int UVERBS_HANDLER(QPRNIC_METHOD_NOTE)(struct uverbs_attr_bundle *attrs)
{
	struct ib_ucontext *ibcontext = ib_uverbs_get_ucontext(attrs);
	struct qprnic_cmd cmd = qplib_cmd_init(QPRNIC_CMD_NOTE, 0);
	struct qprnic_note *note = &cmd.note.note;
	struct qprnic_ucontext *context;

	if (IS_ERR(ibcontext))
		return PTR_ERR(ibcontext);
	context = container_of(ibcontext, struct qprnic_ucontext, ibcontext);
	WRITE_ONCE(context->has_notes, true);
	return uverbs_copy_from(note, attrs, QPRNIC_ATTR_NOTE) ?: send_note(context, &cmd) ?:
	       uverbs_copy_to(attrs, QPRNIC_ATTR_NOTE_ANSWER, note, sizeof(*note));
}

DECLARE_UVERBS_NAMED_METHOD(QPRNIC_METHOD_NOTE,
			    UVERBS_ATTR_PTR_IN(QPRNIC_ATTR_NOTE,
					       UVERBS_ATTR_TYPE(struct qprnic_note), UA_MANDATORY),
			    UVERBS_ATTR_PTR_OUT(QPRNIC_ATTR_NOTE_ANSWER,
						UVERBS_ATTR_TYPE(struct qprnic_note),
						UA_MANDATORY));

static int UVERBS_HANDLER(QPRNIC_METHOD_SYNC_UNMAPS)(struct uverbs_attr_bundle *attrs)
{
	qprnic_sync_unmaps();
	return 0;
}

DECLARE_UVERBS_NAMED_METHOD(QPRNIC_METHOD_SYNC_UNMAPS);

ADD_UVERBS_METHODS(qprnic_note_methods, UVERBS_OBJECT_DEVICE, &UVERBS_METHOD(QPRNIC_METHOD_NOTE),
		   &UVERBS_METHOD(QPRNIC_METHOD_SYNC_UNMAPS));

const struct uapi_definition qprnic_note_uapi[] = {
	UAPI_DEF_CHAIN_OBJ_TREE(UVERBS_OBJECT_DEVICE, &qprnic_note_methods),
	{}
};
