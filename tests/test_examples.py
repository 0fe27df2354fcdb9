"""Every example runs, and says what it should."""

from pathlib import Path

import pytest
from support import python

pytestmark = pytest.mark.subprocess
EXAMPLES = {
    "demo": (["sklearn"], "cgnb              92.3%"),
    "digits": (["sklearn", "matplotlib"], "learned images"),
    "mixed_table": (["pandas"], "'autopay': 'bernoulli'"),
    "parquet_folder": (["dask", "pyarrow"], "600,000 rows"),
    "pictures": (["sklearn", "matplotlib", "pandas"], "pictures.png"),
    "serve": ([], "text '?' at row 0, column 1"),
    "tumours": (["sklearn", "pandas"], "log-odds"),
}


@pytest.mark.parametrize("path", sorted(Path(__file__).parents[1].glob("examples/*.py")), ids=lambda path: path.stem)
def test_an_example(path, tmp_path):
    needs, says = EXAMPLES[path.stem]
    for module in needs:
        pytest.importorskip(module)
    code = f"import os, runpy, cgnb; os.chdir({str(tmp_path)!r}); runpy.run_path({str(path)!r}, run_name='__main__')"
    assert says in python(code).stdout
