"""Reports that a release wrote must open, whole, in every later one. Never edit the files in reports/."""

import json
from pathlib import Path

import msgspec
import pytest

from envcheck.report import Report


@pytest.mark.parametrize("path", sorted(Path(__file__).with_name("reports").glob("*.json")), ids=lambda path: path.name)
def test_saved_report_opens_whole(path):
    report = msgspec.json.decode(path.read_bytes(), type=Report)
    assert msgspec.to_builtins(report) == json.loads(path.read_bytes())
