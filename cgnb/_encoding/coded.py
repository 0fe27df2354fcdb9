"""Passes on the coded tables, which are now in `cells`."""

from .cells import CodedRows, CodedTable

__all__ = ["CodedRows", "CodedTable"]
