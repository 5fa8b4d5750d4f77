"""Elements for the page. Strings only ever become text or attribute values, so a user's markup stays text."""

from collections.abc import Iterable, Sequence
from xml.etree.ElementTree import Element

from cotenant.model.errors import printable
from cotenant.report.terminal import counted, shortened

Content = Element | str | None
_LONGEST_TEXT = 600


def tag(selector: str, *content: Content, **attributes: str | float) -> Element:
    """`selector` is a name with its classes, like `p.note`. An underscore in an attribute's name is a hyphen."""
    name, *classes = selector.split(".")
    element = Element(name, {key.replace("_", "-"): _written(value) for key, value in attributes.items()})
    if classes:
        element.set("class", " ".join(classes))
    for part in content:
        if isinstance(part, Element):
            element.append(part)
        elif part and len(element):
            element[-1].tail = (element[-1].tail or "") + _text(part)
        elif part:
            element.text = (element.text or "") + _text(part)
    return element


def section(anchor: str, question: str, answer: str, *content: Content) -> Element:
    return tag("section", tag("h2", question), tag("p.answer", answer), *content, id=anchor)


def table(columns: Sequence[str], rows: Iterable[Sequence[Content]], style: str = "") -> Element:
    """On a narrow window each row becomes a card, with its cells named by `data-label`."""
    head = tag("tr", *(tag("th", column, scope="col") for column in columns))
    body = (
        tag("tr", *(tag("td", cell, data_label=column) for column, cell in zip(columns, row, strict=True)))
        for row in rows
    )
    return tag(f"table.{style}" if style else "table", tag("thead", head), tag("tbody", *body))


def notes(lines: Iterable[str]) -> Element | None:
    items = [tag("li", line) for line in lines]
    return tag("ul.notes", *items) if items else None


def left_out(count: int, noun: str, command: str) -> Element | None:
    if count <= 0:
        return None
    return tag("p.more", f"{counted(count, f'more {noun}')} left out; ", tag("code", command), " lists them all.")


def legend(entries: Iterable[tuple[Element, str]]) -> Element:
    return tag("ul.legend", *(tag("li", swatch, label) for swatch, label in entries))


def bar(*shapes: Content, label: str) -> Element:
    """A horizontal track as wide as its box. Shapes are placed on it in percent."""
    return tag("svg.bar", span("track", 1), *shapes, role="img", aria_label=label)


def span(style: str, share: float) -> Element:
    return tag(f"rect.{style}", width=_percent(share), height="100%", rx=2)


def tick(share: float) -> Element:
    return tag("line.tick", x1=_percent(share), x2=_percent(share), y1="-25%", y2="125%")


def _percent(share: float) -> str:
    return f"{100 * min(max(share, 0), 1):.1f}%"


def _text(text: str) -> str:
    return printable(shortened(text, _LONGEST_TEXT))


def _written(value: str | float) -> str:
    return printable(value) if isinstance(value, str) else f"{value:g}"
