"""Passes on the checks for GPU arrays, which are now in `checks`."""

from .checks import is_on_device, require_host

__all__ = ["is_on_device", "require_host"]
