"""Tells PyInstaller where the hooks for this distribution's GPU code are."""

from pathlib import Path


def hook_dirs() -> list[str]:
    return [str(Path(__file__).parent)]
