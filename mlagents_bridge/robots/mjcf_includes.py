"""Put the contents of an MJCF file's includes in their places."""

from __future__ import annotations

import os
from pathlib import Path

from .. import limits
from ..errors import LimitError
from ..files.reading import check_size
from ..files.xml_text import Element, check_elements, read_xml
from ..text import plain, quoted
from .robot_file import ROBOT_XML


def expand_includes(root: Element, path: Path) -> tuple[Path, ...]:
    """Change `root`, and return the files that were read."""
    includes = _Includes(path)
    root.children = includes.expanded(root, path, 1)
    return tuple(includes.files.values())[1:]


class _Includes:
    def __init__(self, main: Path) -> None:
        self._main, self._bytes, self._count = main, main.stat().st_size, 0
        self.files = {os.path.realpath(main): main}

    def expanded(self, parent: Element, file: Path, depth: int) -> list[Element]:
        children = []
        for child in parent.children:
            self._count += 1
            check_elements(self._count, depth, child)
            if child.tag == "include":
                path = self._find(child, file)
                children += self.expanded(read_xml(path, ROBOT_XML), path, depth + 1)
            else:
                child.children = self.expanded(child, file, depth + 1)
                children.append(child)
        return children

    def _find(self, include: Element, file: Path) -> Path:
        """MuJoCo looks beside the main file, and then beside the file that has the include."""
        name = include.get("file").replace("\\", "/")
        path = next(filter(os.path.isfile, (self._main.parent / name, file.parent / name)), None)
        if path is None:
            problem = f"the included file {quoted(name)} does not exist."
            raise include.refuse(problem, f"Copy the robot's whole folder, and not only {plain(self._main.name)}.")
        if self.files.setdefault(os.path.realpath(path), path) is not path:
            raise include.refuse(f"{quoted(name)} is included twice, or includes itself.", "Remove this <include>.")
        if len(self.files) > limits.XML_INCLUDES + 1:
            problem = f"more than {limits.XML_INCLUDES:,} files are included, which is the limit."
            raise LimitError(problem, place=include.place, fix="Give a file that holds only the robot.")
        self._bytes += path.stat().st_size
        check_size(self._bytes, f"{plain(self._main.name)} with its includes", ROBOT_XML)
        return path
