import shutil
import sqlite3
from contextlib import closing

import pytest
from engines import Database, postgres_server, run_c, run_onnx

DATABASES = ["duckdb", "postgres", "sqlite"]


@pytest.fixture(scope="session")
def duckdb():
    with pytest.importorskip("duckdb").connect() as connection:
        yield Database("duckdb", connection)


@pytest.fixture(scope="session")
def postgres():
    psycopg = pytest.importorskip("psycopg", reason="psycopg is missing, so the exports were not run on PostgreSQL")
    with postgres_server() as folder:
        address = {"host": folder, "port": 5432, "user": "cgnb", "dbname": "postgres"}
        with psycopg.connect(**address, autocommit=True) as connection:
            yield Database("postgres", connection)


@pytest.fixture(scope="session")
def sqlite():
    with closing(sqlite3.connect(":memory:")) as connection:
        if not connection.execute("SELECT sqlite_compileoption_used('ENABLE_MATH_FUNCTIONS')").fetchone()[0]:
            pytest.skip("this SQLite was built without its maths functions")
        yield Database("sqlite", connection)


@pytest.fixture
def onnx():
    pytest.importorskip("onnx")
    return run_onnx


@pytest.fixture
def c():
    if not shutil.which("cc"):
        pytest.skip("there is no C compiler (cc), so the exports to C were not run")
    return run_c


@pytest.fixture(params=DATABASES)
def database(request):
    return request.getfixturevalue(request.param)


@pytest.fixture(params=[*DATABASES, "onnx", pytest.param("c", marks=pytest.mark.subprocess)])
def engine(request):
    return request.getfixturevalue(request.param)
