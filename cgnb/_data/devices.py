"""Recognises arrays that live on a GPU, without importing CuPy or PyTorch."""

from __future__ import annotations

import sys


def is_cuda_tensor(values: object) -> bool:
    """Return whether this is a PyTorch tensor on a CUDA device."""
    tensor_type = getattr(sys.modules.get("torch"), "Tensor", ())
    return isinstance(values, tensor_type) and getattr(values, "is_cuda", False)


def is_on_device(values: object) -> bool:
    """Return whether this is a CuPy array or a CUDA tensor."""
    return isinstance(values, getattr(sys.modules.get("cupy"), "ndarray", ())) or is_cuda_tensor(values)


def require_host(values: object, name: str) -> None:
    """Raise a TypeError if the argument of that name lives on a GPU."""
    if is_on_device(values):
        copy = f"{name}.detach().cpu().numpy()" if is_cuda_tensor(values) else f"{name}.get()"
        raise TypeError(
            f"{name} is on a GPU, but this call needs a host array: pass {copy}. Only GaussianNB's fit, partial_fit, "
            "predict, predict_proba, predict_log_proba and score take an X that is on a GPU."
        )
