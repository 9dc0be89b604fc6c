import os
import subprocess

import pytest

from tests.control_plane import control_plane
from tests.harness import require


@pytest.fixture(scope="package")
def plane(tmp_path_factory):
    with control_plane(tmp_path_factory.mktemp("plane")) as started:
        yield started


@pytest.fixture
def run(plane, tmp_path):
    """Runs kubectl, helm or a script against that API server alone, and gives its output."""
    require("kubectl")
    variables = {"PATH": os.environ["PATH"], "HOME": str(tmp_path), "KUBECONFIG": str(plane.kubeconfig())}

    def run(*command, input=None, status=0):
        done = subprocess.run(command, input=input, env=variables, capture_output=True, text=True, timeout=120)
        assert done.returncode == status, done.stderr
        return done.stderr if status else done.stdout

    return run
