"""Every example runs, and says what it should."""

import re
from pathlib import Path

import pytest
from support import python

pytestmark = pytest.mark.subprocess
ROOT = Path(__file__).parents[1]
PAGES = {path.stem: path.read_text("utf-8") for path in [*ROOT.glob("README.md"), *ROOT.glob("docs/*.md")]}
EXAMPLES = {
    "decisions": (["pandas", "matplotlib"], "refuse, as most likely bad"),
    "demo": (["sklearn"], "cgnb              92.3%"),
    "digits": (["sklearn", "matplotlib"], "learned images"),
    "duckdb_stream": (["duckdb", "pyarrow"], "600,000 rows"),
    "mixed_table": (["pandas"], "'autopay': 'bernoulli'"),
    "parquet_folder": (["dask", "pyarrow"], "600,000 rows"),
    "pictures": (["sklearn", "matplotlib", "pandas"], "pictures.png"),
    "serve": ([], "text '?' at row 0, column 1"),
    "spark": (["pyspark", "pyarrow", "pandas"], "20,000 rows"),
    "tumours": (["sklearn", "pandas"], "log-odds"),
}


@pytest.mark.parametrize("path", sorted(ROOT.glob("examples/*.py")), ids=lambda path: path.stem)
def test_an_example(path, tmp_path):
    needs, says = EXAMPLES[path.stem]
    for module in needs:
        pytest.importorskip(module)
    code = f"import os, runpy, cgnb; os.chdir({str(tmp_path)!r}); runpy.run_path({str(path)!r}, run_name='__main__')"
    assert says in python(code).stdout


@pytest.mark.parametrize("name", sorted(name for name, page in PAGES.items() if "```python" in page))
def test_the_code_on_a_page(name, tmp_path):
    code, printed = ("".join(re.findall(f"```{kind}\n(.*?)```", PAGES[name], re.S)) for kind in ("python", "text"))
    for module in re.findall(r"^(?:import|from) (\w+)", code, re.M) + ["matplotlib"] * ("plot" in code):
        pytest.importorskip(module)
    assert python(f"import os, cgnb; os.chdir({str(tmp_path)!r})\n{code}", MPLBACKEND="agg").stdout == printed
