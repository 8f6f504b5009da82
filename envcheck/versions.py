"""Dotted versions as integer tuples, which suits CUDA, cuDNN and drivers alike."""

import re

Version = tuple[int, ...]


def numbers(text: str | None) -> Version:
    """The leading numbers of `535.104.05` or `2.1.0+cu121`; empty when there are none."""
    match = re.match(r"[0-9]{1,9}(\.[0-9]{1,9})*", text or "")
    return tuple(map(int, match[0].split("."))) if match else ()


def minor(text: str | None) -> Version:
    """Major and minor alone. A lone major counts as its `.0`."""
    version = numbers(text)
    return (*version, 0)[:2] if version else ()


def dotted(version: Version) -> str:
    return ".".join(map(str, version))


def from_cuda_integer(value: int) -> str:
    """12020 is CUDA 12.2."""
    return f"{value // 1000}.{value % 1000 // 10}"
