import pytest

from mine_prs.pipeline.git import Repo, Tree
from mine_prs.pipeline.toolchains.protocol import Change
from mine_prs.pipeline.toolchains.python import dependents
from tests.builder import Builder

REACHING = {
    "tests/test_direct.py": "from shop import (\n    other,\n    cart,\n)",
    "tests/test_through.py": "import os, shop.api.views",
    "tests/test_patched.py": "patch('shop.cart.total')",
    "tests/test_computed.py": "importlib.import_module(name)",
    "tests/web/test_by_fixture.py": "",
}


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    folder = tmp_path_factory.mktemp("large")
    files = {f"tests/test_{n}.py": "import shop.other" for n in range(250)} | REACHING
    files |= {"src/shop/cart.py": "", "src/shop/other.py": "", "src/shop/api/views.py": "from ..cart import total"}
    repo = Builder(
        folder / "shop", files | {"tests/web/conftest.py": "import shop.cart", "pyproject.toml": "[project]"}
    )
    return Tree(Repo.create(folder / "reader", borrow=repo.path / ".git/objects"), repo.git("rev-parse", "HEAD^{tree}"))


def test_in_a_large_project_the_tests_that_can_reach_a_module_are_its_dependents(large):
    assert set(dependents(Change("", large, large, ["src/shop/cart.py"], []), None, None)) == set(REACHING)


@pytest.mark.parametrize(("source", "tests"), [(["src/shop/rates.json"], []), (["src/shop/cart.py"], ["tests/a.txt"])])
def test_when_data_changes_the_whole_suite_runs(large, source, tests):
    assert dependents(Change("", large, large, source, tests), None, None) == ("*",)
