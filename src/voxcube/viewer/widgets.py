"""Controls that viser lacks."""

import html
from collections.abc import Callable, Sequence
from typing import TypeVar

import viser

from voxcube.errors import InputError
from voxcube.viewer.temporary import remove_temporary_paths

ACCENT = (52, 104, 214)
MARK = "● "
# viser reports success once the bytes have arrived, before they are parsed. The status line reports the real outcome.
HIDE_UPLOAD_SUCCESS = '<style>[id^="upload-"]:not([data-loading]) { display: none }</style>'
Number = TypeVar("Number", int, float)


def _escaped(text: str) -> str:
    return html.escape(text[:2000].encode(errors="replace").decode())  # a file's name need not be Unicode


def parse_number_field(field: viser.GuiTextHandle, parse: Callable[[str], Number]) -> Number | None:
    """Return the number in a text `field`, or None if it is empty or hidden.

    viser's number fields do not report that they were cleared, and would keep their previous value.
    """
    text = field.value.strip()
    if not field.visible or not text:
        return None
    try:
        return parse(text)
    except ValueError:
        expected = "an integer" if parse is int else "a number"
        raise InputError(f"{field.label} must be {expected} or empty, not {text!r}") from None


class Choice:
    """A row of buttons that marks the chosen one."""

    def __init__(self, gui: viser.GuiApi, label: str, options: Sequence[str]) -> None:
        self.buttons = gui.add_button_group(label, options)
        self.show(options, options[0])

    def show(self, options: Sequence[str], chosen: str) -> None:
        self.buttons.options = tuple(MARK * (option == chosen) + option for option in options)

    @property
    def pressed(self) -> str:
        return self.buttons.value.removeprefix(MARK)


class Text:
    """Lines that stay text whatever they hold, which viser's markdown would not. `role` is an ARIA role."""

    def __init__(self, gui: viser.GuiApi, role: str, style: str = "") -> None:
        self.handle, self.role = gui.add_html("", visible=False), role
        self.style = f"margin:0.3em 0.8em 0.7em;font-size:0.8em;white-space:pre-line;overflow-wrap:anywhere;{style}"

    def _set(self, markup: str) -> None:
        self.handle.content = f'<div role="{self.role}" style="{self.style}">{markup}</div>'
        self.handle.visible = bool(markup)

    def show(self, text: str) -> None:
        self._set(_escaped(remove_temporary_paths(text)))

    def show_legend(self, colours: dict[str, tuple[int, ...]]) -> None:
        entries = (f'<b style="color:rgb{rgb}">■</b>&nbsp;{_escaped(name)}' for name, rgb in colours.items())
        self._set("&ensp; ".join(entries))
