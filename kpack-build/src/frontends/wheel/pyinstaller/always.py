"""Brings in the GPU code of libraries that may be linked without being imported.

PyInstaller follows such links only after all hooks have run. Every application has the
module of this hook. Only one copy of the hook runs, so it serves every distribution.
"""

from importlib import metadata
from typing import Any


def hook(api: Any) -> None:
    for distribution in metadata.distributions():
        for entry_point in distribution.entry_points:
            if entry_point.group == "kpack_build.is_required" and entry_point.load()():
                api.module_graph.import_hook(entry_point.module)
