"""Tells PyInstaller where the hooks for this distribution's GPU code are."""

import re
from importlib import metadata
from pathlib import Path

FOLDER = Path(__file__).parent
HOST, *DEVICE_WHEELS = (FOLDER / "wheels.txt").read_text().split()


def hook_dirs() -> "list[str]":
    return [str(FOLDER)]


def is_required() -> bool:
    """Whether another distribution requires the host, and so may link its libraries."""
    for distribution in metadata.distributions():
        if name_in(distribution.metadata["Name"] or "") in DEVICE_WHEELS:
            continue
        if HOST in map(name_in, distribution.requires or []):
            return True
    return False


def name_in(requirement: str) -> str:
    name = re.split(r"[^\w.-]", requirement)[0]
    return re.sub(r"[-_.]+", "-", name).lower()
