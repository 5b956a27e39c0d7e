# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""The lab as pip installs it from a git URL."""

import shutil

import pytest

from harness.programs import output
from install.helpers import first_run, installed_lab
from qprnic_dev import dependencies
from qprnic_lab import build_root


@pytest.mark.long
def test_the_demonstration_and_the_plugin_work(tmp_path):
    build_root.install(dependencies.PYTHON_PACKAGING, build_root.Group("pip", "python3-venv"))
    checkout, venv = first_run.copy_checkout(tmp_path / "checkout"), tmp_path / "venv"
    # Debian's hatchling and pytest, so that only the mirror is needed.
    output("python3", "-m", "venv", "--system-site-packages", venv)
    pip = ("env", "--unset=PYTHONPATH", venv / "bin/pip", "install", "--no-index")
    output(*pip, "--no-build-isolation", f"git+{checkout.as_uri()}")
    shutil.rmtree(checkout)
    installed_lab.check([venv / "bin/python"], venv / "bin/qprnic-lab", tmp_path / "project")
