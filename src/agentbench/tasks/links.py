"""A task's files may be links, but only to its own."""

import os
from pathlib import Path


def leaves(folder: Path, name: str) -> bool:
    return not Path(os.path.realpath(folder / name)).is_relative_to(os.path.realpath(folder))
