"""Fill in the C# templates of this folder.

`%{name}` stands for a value. A line that holds only a `%{name}` stands for a list of lines, which get its indentation.
The lines from `%if name` to `%end` are kept only if that value is true.
"""

from __future__ import annotations

import re
from collections.abc import Mapping
from importlib.resources import files
from typing import Any


def fill(template: str, values: Mapping[str, Any]) -> str:
    """The values are put in last and in one pass, so nothing in them is taken for a part of the template."""

    def value(match: re.Match[str]) -> str:
        if match[3]:
            return str(values[match[3]])
        return "".join(f"{match[1]}{line}".rstrip() + "\n" for line in values[match[2]])

    text = files(__package__).joinpath(template).read_text(encoding="utf-8")
    text = re.sub(r"^%if (\w+)\n(.*?)^%end\n", lambda m: m[2] if values[m[1]] else "", text, flags=re.M | re.S)
    return re.sub(r"^( *)%\{(\w+)\}\n|%\{(\w+)\}", value, text, flags=re.M)
