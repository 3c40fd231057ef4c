"""Build HTML and SVG as a tree, so that no name can become markup."""

from __future__ import annotations

from xml.etree.ElementTree import Element

from ..text import plain


def tag(name: str, *content: Element | str, **attributes: object) -> Element:
    """`tag("p.note", "Text")` is a paragraph of the class "note". It holds either one text or other elements."""
    name, _, classes = name.partition(".")
    element = Element(name, {key.replace("_", "-"): str(value) for key, value in attributes.items()})
    if classes:
        element.set("class", classes.replace(".", " "))
    for part in content:
        if isinstance(part, str):
            element.text = "\n".join(map(plain, part.split("\n")))
        else:
            element.append(part)
    return element
