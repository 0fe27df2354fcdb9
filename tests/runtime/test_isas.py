"""The choice of instruction set, and the tests of the loops on each one that is not in use already."""

import shutil
from pathlib import Path

import pytest
from support import python

import cgnb

pytestmark = pytest.mark.subprocess
INFO = cgnb.runtime_info()
FILES = [
    str(Path(__file__).parents[1] / name) for name in ("terms", "families/test_hard_data.py", "data/test_sparse.py")
]


@pytest.mark.parametrize("isa", [isa for isa in INFO["isas"] if isa != INFO["isa"]])
def test_every_other_build_passes(isa):
    code = f"""
        import sys, pytest, cgnb
        assert cgnb.runtime_info()["isa"] == {isa!r}
        sys.exit(pytest.main(["-q", "-x", "-p", "no:cacheprovider", "-m", "not large", *{FILES!r}]))
    """
    assert " passed" in python(code, CGNB_ISA=isa).stdout


def test_the_fastest_build_is_the_default():
    assert python("import cgnb; print(cgnb.runtime_info()['isa'])", CGNB_ISA="").stdout.strip() == INFO["isas"][-1]


@pytest.mark.parametrize("isa", ["sse9", *(isa for isa in ("avx512", "neon") if isa not in INFO["isas"])])
def test_an_unusable_choice_is_a_clear_error(isa):
    assert f"CGNB_ISA='{isa}' cannot be used here" in python("import cgnb", check=False, CGNB_ISA=isa).stderr


def test_importing_and_using_cgnb_loads_no_other_library():
    code = """
        import sys, cgnb
        cgnb.GaussianNB().fit([[0], [1]], [0, 1]).predict([[1]])
        print(*{"sklearn", "pandas", "scipy", "matplotlib", "dask", "polars"} & set(sys.modules))
    """
    assert python(code).stdout.strip() == ""


def test_kernels_of_another_version_are_refused(tmp_path):
    package = Path(cgnb.__file__).parent
    copied = shutil.copytree(package, tmp_path / "cgnb", ignore=shutil.ignore_patterns("*.pyc"))
    if package.with_suffix(".libs").exists():  # a repaired wheel's OpenMP runtime
        shutil.copytree(package.with_suffix(".libs"), copied.with_suffix(".libs"))
    source = (copied / "__init__.py").read_text("utf-8")
    (copied / "__init__.py").write_text(source.replace(f'"{cgnb.__version__}"', '"99.0"'), "utf-8")
    error = python(f"import sys; sys.path.insert(0, {str(tmp_path)!r}); import cgnb", check=False).stderr
    assert error.strip().endswith("are left from another version: install cgnb again.")
