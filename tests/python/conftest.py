import json
import os
from pathlib import Path
from typing import NamedTuple

import pytest
from hypothesis import HealthCheck, settings

from anysize import _core
from anysize._cli.main import main

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


def pytest_collection_modifyitems(items):
    found = _core.diagnose()
    if not any(gpu["usable"] for gpu in found["gpus"]):
        skip = pytest.mark.skip(reason=f"no usable GPU: {found['problems'][0]['cause']}")
        for item in items:
            if item.get_closest_marker("gpu"):
                item.add_marker(skip)


@pytest.fixture(scope="session", params=["cpu", pytest.param("cuda:0", marks=pytest.mark.gpu)])
def device(request):
    return request.param


@pytest.fixture(scope="session")
def real_data():
    if not os.environ.get("ANYSIZE_TEST_DATA"):
        pytest.skip("ANYSIZE_TEST_DATA is not set")
    return Path(os.environ["ANYSIZE_TEST_DATA"]).resolve()


class Finished(NamedTuple):
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


@pytest.fixture
def cli(capsys):
    """Runs the command line in this process."""

    def run(*words):
        code = main([str(word) for word in words])
        return Finished(code, *capsys.readouterr())

    return run
