# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""What the tests and the benchmark build beside the product. Each returns the path."""

from pathlib import Path

from qprnic_lab import build_root, product
from qprnic_lab.paths import BUILD, CHECKOUT


def sanitized_adapter() -> Path:
    """A qprnicd that ends at its first memory error or undefined behaviour."""
    flags = "CFLAGS=-O1 -g -fsanitize=address,undefined -fno-sanitize-recover=all"
    return product.adapter("adapter-sanitized", flags)


def uncounted_adapter() -> Path:
    """A qprnicd that counts nothing, with which the benchmark measures the counters' cost."""
    flags = f"CPPFLAGS=-include {CHECKOUT / 'tools/bench/uncounted.h'}"
    return product.adapter("adapter-uncounted", flags)


def adapter_with_interface(major: int, minor: int) -> Path:
    """A qprnicd that claims this version of the hardware interface, as another release would."""
    name = f"adapter-{major}.{minor}"
    header = BUILD / f"{name}.h"
    BUILD.mkdir(exist_ok=True)
    header.write_text(
        '#include "qprnic_hw.h"\n#undef QPRNIC_INTERFACE_VERSION\n'
        f"#define QPRNIC_INTERFACE_VERSION ({major} << 16 | {minor})\n"
    )
    return product.adapter(name, "CFLAGS=-O0", f"CPPFLAGS=-include {header}")


def bench_programs() -> Path:
    return product.make("tools/bench", BUILD / "bench-programs")


def fuzzers() -> Path:
    """The folder of the programs that run the adapter's code in their own process."""
    return product.make("tests/fuzz", BUILD / "fuzz")


def guest_programs() -> Path:
    """The folder of the C programs that tests run in guests."""
    return product.make("tests/guest", product.GUEST_PROGRAMS)


def headers_without_debugfs() -> Path:
    """A kernel with no debugfs, prepared for compiling modules though not for linking them."""
    tree, wanted = build_root.kernel_source(), build_root.driver_options()

    def prepare(step: build_root.Step, folder: Path) -> None:
        build_root.configure_kernel(step, tree, folder, wanted)
        step.run("make", "-C", folder, build_root.JOBS, "modules_prepare")

    title = "configuring a kernel without debugfs"
    return build_root.cached("kernel-minimal", [tree.name, sorted(wanted.items())], title, prepare)
