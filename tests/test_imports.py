"""The shape of the imports, counting those under TYPE_CHECKING and those inside functions."""

from graphlib import TopologicalSorter

import grimp
import pytest

ESTIMATORS = ("statistics", "agreement", "curves", "regression", "pk", "nlme")


@pytest.fixture(scope="module")
def imports():
    graph = grimp.build_graph("bootwise", cache_dir=None)
    return {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}


def package(module):
    return module.partition(".")[2].partition(".")[0]


def test_there_is_no_import_circle(imports):
    assert len(list(TopologicalSorter(imports).static_order())) == len(imports)


def test_only_the_way_in_from_python_and_the_pk_commands_import_an_estimator(imports):
    """The first turns a text or a function into one."""
    core = [module for module in imports if package(module) in ("resampling", "report", "runs")]
    core = [module for module in core if not module.startswith("bootwise.runs.results.pk.")]
    assert [m for m in core if any(package(other) in ESTIMATORS for other in imports[m])] == ["bootwise.runs.api"]
