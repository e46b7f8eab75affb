import json

import pytest

from tests.support.nodes.faults import STAND_INS


@pytest.fixture
def nvml(tmp_path):
    """Sets the state of a stand-in for NVML, and gives the variables that make a worker use it."""

    def write(*gpus):
        (tmp_path / "new").write_text(
            json.dumps({"gpus": [{"total": 24 * 10**9} | gpu for gpu in gpus]})
        )
        (tmp_path / "new").replace(tmp_path / "nvml.json")
        return {
            "FAKE_NVML": tmp_path / "nvml.json",
            "PYTHONPATH": STAND_INS,
        }

    return write
