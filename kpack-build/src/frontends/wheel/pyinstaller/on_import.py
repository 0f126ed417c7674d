"""Brings in the hook for the GPU code when an application imports this module.

PyInstaller runs one ordinary hook for each module, so one of ours would hide the
module's own.
"""

from pathlib import Path
from typing import Any


def pre_find_module_path(api: Any) -> None:
    hooks_package = Path(__file__).parents[1].name
    api.module_graph.import_hook(hooks_package)
