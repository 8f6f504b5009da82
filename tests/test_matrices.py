"""Invariants over every row of every table."""

import csv
from itertools import pairwise
from pathlib import Path

import pytest

from envcheck import matrices
from envcheck.components import component_of
from envcheck.matrices.rows import cells, python_versions
from envcheck.rules.compatibility import toolkit_knows
from envcheck.versions import minor, numbers

TABLES = matrices.Matrices()


@pytest.mark.parametrize("path", sorted(Path(matrices.__file__).parent.glob("*.csv")), ids=lambda path: path.name)
def test_every_row_is_whole_unique_and_has_a_source(path):
    rows = list(csv.DictReader(path.read_text(encoding="utf-8").splitlines()))
    assert len({tuple(row.values())[:3] for row in rows}) == len(rows) > 0
    for row in rows:
        assert None not in (*row, *row.values()), row
        assert all(row["source"].split(" | ")), row
        assert set() < set(cells(row["evidence"])) <= {"artifact", "upstream", "copy", "secondary", "inferred"}, row


@pytest.mark.parametrize(
    "releases",
    [TABLES.torch, [row for row in TABLES.tensorflow if row.platform == "linux"]],
    ids=["torch", "tensorflow"],
)
def test_no_release_from_1_0_on_is_skipped(releases):
    minors = list(dict.fromkeys(minor(row.version) for row in releases))
    assert minors[0] == (1, 0)
    for (major, step), following in pairwise(minors):
        assert following in ((major, step + 1), (major + 1, 0))


def test_every_cuda_that_a_release_uses_is_in_the_toolkit_tables():
    used = {row.cuda for row in [*TABLES.tensorflow, *TABLES.torch_architectures]}
    used |= {cuda for row in TABLES.torch for cuda in cells(row.cuda_builds) + cells(row.pypi_default_cuda)}
    for cuda in used:
        assert TABLES.lowest_driver(cuda, "linux"), cuda
        assert TABLES.lowest_driver(cuda, "windows"), cuda
        assert TABLES.toolkit_range(cuda), cuda
        assert TABLES.toolkit_sonames(cuda), cuda


def test_every_list_of_pythons_parses():
    assert list(python_versions("2.7;3.9-3.11")) == [(2, 7), (3, 9), (3, 10), (3, 11)]
    for row in [*TABLES.tensorflow, *TABLES.torch]:
        assert list(python_versions(row.python)) or not row.python, row


def test_a_later_major_never_needs_an_older_driver():
    for earlier, later in pairwise(TABLES.toolkit_drivers):
        assert numbers(earlier.toolkit) < numbers(later.toolkit)
        if minor(earlier.toolkit)[0] < minor(later.toolkit)[0]:
            assert numbers(earlier.min_linux_driver) < numbers(later.min_linux_driver)
            assert numbers(earlier.min_windows_driver) < numbers(later.min_windows_driver)


def test_targets_are_ones_that_their_toolkit_has():
    for row in [*TABLES.torch_architectures, *TABLES.tensorflow]:
        assert all(toolkit_knows(TABLES, row.cuda, target) for target in cells(row.sass)), row


def test_generations_agree_with_the_toolkits_ranges():
    for row in TABLES.generations:
        toolkit = TABLES.toolkit_range(row.first_toolkit)
        assert toolkit is None or all(minor(cc) <= minor(toolkit.max_cc) for cc in cells(row.cc)), row


def test_sonames_are_those_of_their_components():
    for row in TABLES.sonames:
        components = [component_of(soname) for soname in TABLES.toolkit_sonames(row.toolkit)]
        assert components == ["cudart", "cublas", "cufft", "curand", "cusolver", "cusparse"]
        assert row.libcudart.startswith(f"libcudart.so.{minor(row.toolkit)[0]}")


def test_cudnn_floor_never_falls():
    versions = sorted((row.cudnn_from for row in TABLES.cudnn), key=numbers)
    floors = [minor(TABLES.cudnn_lowest_capability(version)) for version in versions]
    assert floors == sorted(floors)
    assert [TABLES.cudnn_lowest_capability(version) for version in ("9.10.2", "9.11.0")] == ["5.0", "7.5"]


def test_rows_that_can_give_an_error_rest_on_more_than_hearsay():
    for row in [*TABLES.tensorflow, *(row for row in TABLES.toolkit_drivers if row.driver_branch)]:
        assert set(cells(row.evidence)) - {"secondary", "inferred"}, row
