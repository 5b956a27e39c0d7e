# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""The lab as pip installs it from a git URL, once the checkout has gone."""

import shutil
import subprocess

import pytest

from guest.helpers.recipes import RECIPES
from harness.launcher import SECONDS, altered
from harness.programs import output
from install.helpers import first_run
from qprnic_lab.prepare import packages


@pytest.mark.long
def test_the_demonstration_and_the_plugin_work(tmp_path):
    packages.install(packages.PYTHON_PACKAGING, packages.Group("pip", "python3-venv"))
    checkout, venv, project = (tmp_path / name for name in ("checkout", "venv", "project"))
    first_run.copy_checkout(checkout)
    # Debian's hatchling and pytest, so that only the mirror is needed.
    output("python3", "-m", "venv", "--system-site-packages", venv)
    pip = ("env", "--unset=PYTHONPATH", venv / "bin/pip", "install", "--no-index")
    output(*pip, "--no-build-isolation", f"git+{checkout.as_uri()}")
    shutil.rmtree(checkout)
    project.mkdir()
    shutil.copy(RECIPES / "test_loss.py", project)

    def run(*command):
        on_host = altered("unset PYTEST_ADDOPTS PYTEST_XDIST_WORKER")
        return subprocess.check_output(
            [*on_host, *command], cwd=project, text=True, timeout=SECONDS
        )

    first_run.check_results(run(venv / "bin/qprnic-lab", "demo"))
    assert " 1 passed in " in run(venv / "bin/python", "-m", "pytest")
