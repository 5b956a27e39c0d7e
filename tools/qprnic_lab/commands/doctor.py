# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""qprnic-lab doctor: whether the lab can run here, and with what."""

import platform

from .. import sandbox
from ..config import Config
from ..messages import LabError, printable
from ..native import parts
from ..paths import ROOT
from ..prepare import host, kernels, versions
from ..vm import accelerator


def _row(mark: str, name: str, text: str) -> None:
    print(printable(f"  {mark:4} {name:21} {text}"), flush=True)


def _system() -> str:
    try:
        return platform.freedesktop_os_release()["PRETTY_NAME"]
    except OSError:
        return platform.system()


def _report(checks: host.Checks, mark_of_failure: str) -> list[str]:
    """Returns the names of those that fail."""
    unfit = []
    for name, check in checks.items():
        try:
            _row("ok", name, check())
        except LabError as error:
            _row(mark_of_failure, name, str(error))
            unfit.append(name)
    return unfit


def check_host(config: Config, fix: bool, for_slot: bool) -> int:
    """What only the software slot needs counts only with `for_slot`."""
    if fix:
        host.fix(parts.needed_checks() if for_slot else {})
    system = _system()
    print(f"Host: {system}, kernel {platform.release()}, Python {platform.python_version()}")
    is_built = for_slot and parts.are_given()
    unfit = [] if is_built else _report(host.CHECKS, "NO")
    print(f"For plug and --native{'' if for_slot else ', which guests do not need'}:")
    lacking = _report(parts.needed_checks(), "NO" if for_slot else "-")
    unfit += lacking if for_slot else []
    if not is_built:
        if not unfit and ROOT.exists() and not host.missing_packages():
            return sandbox.run(["doctor"], config)
        _show_cache(config.accel, can_run=False)
    if unfit:
        raise LabError(f"the lab cannot run on this host; see above: {'; '.join(unfit)}")
    return 0


def check_root(accel: str) -> int:
    _show_cache(accel, can_run=True)
    return 0


def _show_cache(accel: str, can_run: bool) -> None:
    """`can_run` says whether this is the build root, outside which the cache's QEMU cannot run."""
    fetched = versions.in_cache()
    print(f"Accelerator: {_accelerator(accel, fetched if can_run else {})}")
    print(f"In the cache, against what was tested on {versions.TESTED_ON}:")
    for name, series in versions.TESTED.items():
        if name not in fetched:
            _row("-", name, "not fetched yet")
        elif versions.is_of(fetched[name], series):
            _row("ok", name, fetched[name])
        else:
            _row("?", name, f"{fetched[name]}, but {series} was tested")


def _accelerator(request: str, fetched: dict[str, str]) -> str:
    if problem := accelerator.device_problem():
        return f"none: {problem}" if request == "kvm" else str(accelerator.Accelerator(problem))
    if request == "auto":
        accelerator.forget()
    image = kernels.packaged_image(fetched.get("Linux lts", ""))
    if request == "auto" and not ("QEMU" in fetched and image.exists()):
        return "KVM, if it boots Linux when the first lab tries it"
    return str(accelerator.choose(request, image))
