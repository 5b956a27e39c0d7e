# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""Real reports of a guest's kernel. What a process writes to /dev/kmsg is none."""

from pathlib import Path

from harness import programs
from qprnic_lab import Lab, product
from qprnic_lab.paths import BUILD

# This command makes the kernel log "Call Trace:", as a warning does, and needs no module.
BACKTRACE = "echo l >/proc/sysrq-trigger"

_SOURCE = r"""
#include <linux/module.h>

static char *more = "";
module_param(more, charp, 0);

static int __init warn_init(void)
{
	char *line;

	WARN(true, "a staged warning\n");
	while ((line = strsep(&more, "|")))
		pr_warn("%s\n", line);
	return 0;
}
module_init(warn_init);

static void __exit warn_exit(void)
{
}
module_exit(warn_exit);

MODULE_DESCRIPTION("Warns when it is loaded");
MODULE_LICENSE("GPL");
"""


def build_module(lab: Lab, module: str, source: str) -> Path:
    folder = BUILD / module / lab.kernel.name
    folder.mkdir(parents=True, exist_ok=True)
    for name, text in ((f"{module}.c", source), ("Kbuild", f"obj-m := {module}.o\n")):
        if not (folder / name).exists() or (folder / name).read_text() != text:
            (folder / name).write_text(text)
    programs.output("make", "-s", *product.kbuild_arguments(lab.kernel.headers, folder), "modules")
    return folder / f"{module}.ko"


def warn_command(lab: Lab, *more: str) -> str:
    """A line for the shell that has the kernel WARN(), and then log these lines."""
    module = build_module(lab, "warn", _SOURCE)
    return f"""insmod {module} 'more="{"|".join(more)}"' && rmmod warn"""
