"""Copies the files of each installed device wheel into a frozen application."""

from importlib import metadata
from pathlib import Path
from typing import Any


def hook(api: Any) -> None:
    _host, *names = Path(__file__).with_name("wheels.txt").read_text().split()
    for name in names:
        try:
            files = metadata.files(name) or []
        except metadata.PackageNotFoundError:
            continue
        for file in files:
            top = file.parts[0]
            # A frozen application has nothing from outside site-packages.
            if top != ".." and not top.endswith(".dist-info"):
                api.analysis.datas.append((str(file), str(file.locate()), "DATA"))
