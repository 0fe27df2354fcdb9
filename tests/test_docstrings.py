"""The reference stands in the docstrings, so each is complete, and its example runs."""

import doctest
import inspect
import pkgutil
import re
from importlib import import_module

import pytest

import cgnb

# What an example needs beyond the modules that it imports.
NEEDS = {"plot": "matplotlib", "to_sklearn": "sklearn", "to_shap": "shap", "to_onnx": "onnx", "skl2onnx": "skl2onnx"}


def public_objects():
    """The classes and functions of cgnb, and of each public module whose extra is installed."""
    modules = [cgnb]
    for found in pkgutil.iter_modules(cgnb.__path__, "cgnb."):
        if "._" not in found.name:
            try:
                modules.append(import_module(found.name))
            except ImportError:
                continue
    return {f"{module.__name__}.{name}": getattr(module, name) for module in modules for name in module.__all__}


def our_methods(cls):
    methods = inspect.getmembers(cls, lambda member: inspect.isfunction(member) or inspect.ismethod(member))
    return {name: method for name, method in methods if name[0] != "_" and method.__module__.startswith("cgnb")}


OBJECTS = public_objects()
CLASSES = {name: cls for name, cls in OBJECTS.items() if inspect.isclass(cls)}
METHODS = {method.__qualname__: method for cls in CLASSES.values() for method in our_methods(cls).values()}
EVERYTHING = OBJECTS | METHODS


def sections(documented):
    _, *parts = re.split(r"^(\w[\w ]*)\n-{3,}$", inspect.getdoc(documented) or "", flags=re.MULTILINE)
    return dict(zip(parts[::2], parts[1::2], strict=True))


def described(section):
    """The names that have a type and, on the next line, a description."""
    entries = re.findall(r"^(\S.*?) : \S.*\n    \S", section, re.MULTILINE)
    return [name.lstrip("*") for entry in entries for name in entry.split(", ")]


@pytest.mark.parametrize("name", EVERYTHING)
def test_the_parameters_and_the_result_are_described(name):
    documented = EVERYTHING[name]
    signature, found = inspect.signature(documented), sections(documented)
    assert inspect.getdoc(documented).split("\n\n")[0].endswith(".")
    assert described(found.get("Parameters", "")) == [name for name in signature.parameters if name != "self"]
    if name not in CLASSES and signature.return_annotation not in (None, "None"):
        assert found.get("Returns", "").strip()
    if name in CLASSES and name != "cgnb.Report":  # Pickles and skops store this name, and inspect cannot follow it.
        assert f"{documented.__module__}.{documented.__name__}" == name
    else:
        assert documented.__name__ in inspect.getsource(documented)


@pytest.mark.parametrize("name", CLASSES)
def test_every_fitted_attribute_is_described(name):
    fitted = {attribute for attribute in dir(CLASSES[name]) if attribute[0] != "_" and attribute[-1] == "_"}
    assert {item for item in described(sections(CLASSES[name]).get("Attributes", "")) if item[-1] == "_"} == fitted


@pytest.mark.parametrize("name", [*OBJECTS, *(name for name in METHODS if "Examples" in sections(METHODS[name]))])
def test_the_example_runs(name, tmp_path, monkeypatch):
    text = sections(EVERYTHING[name])["Examples"]
    imported = re.findall(r">>> (?:import|from) (\w+)", text)
    for module in imported + [module for word, module in NEEDS.items() if word in text]:
        pytest.importorskip(module)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "agg")
    example = doctest.DocTestParser().get_doctest(text, {}, name, None, None)
    failed, attempted = doctest.DocTestRunner(optionflags=doctest.NORMALIZE_WHITESPACE).run(example)
    assert attempted
    assert not failed
