// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/* Sending notes to the card. */
#include <infiniband/cmd_ioctl.h>
#include <rdma/ib_user_ioctl_cmds.h>
#include <stdio.h>

#include "sanitizer.h"

static bool execute(struct ibv_context *context, struct ibv_command_buffer *command)
{
	int saved_errno = errno;
	bool succeeded = !execute_ioctl(context, command);

	errno = saved_errno;
	return succeeded;
}

bool qprnic_send_note(struct ibv_context *context, struct qprnic_note *note)
{
	DECLARE_COMMAND_BUFFER(attrs, UVERBS_OBJECT_DEVICE, QPRNIC_METHOD_NOTE, 2);

	fill_attr_in_ptr(attrs, QPRNIC_ATTR_NOTE, note);
	fill_attr_out_ptr(attrs, QPRNIC_ATTR_NOTE_ANSWER, note);
	return execute(context, attrs);
}

void qprnic_sync_unmaps(struct ibv_context *context)
{
	DECLARE_COMMAND_BUFFER(attrs, UVERBS_OBJECT_DEVICE, QPRNIC_METHOD_SYNC_UNMAPS, 0);

	execute(context, attrs);
}

void qprnic_report(struct ibv_context *context, struct qprnic_note note, const char *format, ...)
{
	va_list arguments;

	note.kind = QPRNIC_NOTE_MISTAKE;
	va_start(arguments, format);
	vsnprintf((char *)note.text, sizeof(note.text), format, arguments);
	va_end(arguments);
	qprnic_send_note(context, &note);
}
