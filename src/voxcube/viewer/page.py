"""The panel, and what its controls do. All work runs on one thread, in the order in which it was asked for."""

import contextlib
import logging
import queue
import secrets
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import viser
from viser import Icon

from voxcube import io
from voxcube.errors import InputError
from voxcube.geometry.mesh import Mesh
from voxcube.geometry.voxels import Voxels
from voxcube.texture import holds_texture
from voxcube.viewer.box import Box
from voxcube.viewer.cancellation import Cancellation, CancelledError
from voxcube.viewer.colouring import colourings, legend
from voxcube.viewer.editor import FILE, Editor
from voxcube.viewer.stage import PreparedShape, Stage
from voxcube.viewer.widgets import ACCENT, HIDE_UPLOAD_SUCCESS, Choice, Text, parse_number_field

log = logging.getLogger(__name__)
ANY, RANDOM = "any", "random"
MAX_DISPLAYED_SEEDS = 4  # of regenerations
TOOLS = {
    "Look": "Drag to turn, right-drag to move, scroll to zoom.",
    "Add": "Click the shape to add a voxel.",
    "Remove": "Click a voxel, or shift-drag to cut right through.",
    "Box": "Click two corners on the shape, or drag their arrows.",
}


class _Warnings(logging.Handler):
    """Puts what the pipeline warns of on the page."""

    def __init__(self, text: Text) -> None:
        super().__init__(logging.WARNING)
        self.text = text

    def emit(self, record: logging.LogRecord) -> None:
        self.text.show(record.getMessage())


class Page:
    def __init__(self, server: viser.ViserServer, editor: Editor) -> None:
        self.server, self.gui, self.editor, self.stage = server, server.gui, editor, Stage(server)
        self.jobs: queue.Queue[Callable[[], Any] | None] = queue.Queue()
        self.busy, self.cancellation = False, Cancellation()
        self.prepared_shape: PreparedShape | None = None  # from the last long job, until `refresh` displays it
        self.idle_status, self.can_regenerate_changes = "", False
        self.tool, self.by = "Look", ""
        self.gui.configure_theme(control_width="large", show_logo=False, show_share_button=False, brand_color=ACCENT)
        self.gui.main_panel.dock_right()
        self.buttons: list[Any] = []
        with self.gui.add_folder("Create"):
            self._add_creating()
        self.status = Text(self.gui, "status", "line-height:1.4;min-height:4.2em")  # so that no button moves
        self.bar: Any = self.gui.add_progress_bar(0, visible=False, animated=True)
        self.stop = self.gui.add_button("Stop", visible=False, color="gray", icon=Icon.PLAYER_STOP)
        self.stop.on_click(self._cancel_job)
        self.alert = Text(self.gui, "alert", "color:#a61e1e;background:#fff0f0;padding:0.5em;border-radius:4px")
        self.folders = [self.gui.add_folder(name) for name in ("Show", "Edit", "Save")]
        for folder, add in zip(self.folders, (self._add_showing, self._add_editing, self._add_saving), strict=True):
            with folder:
                add()
        self.gui.add_html(HIDE_UPLOAD_SUCCESS)
        self._add_keys()
        self.refresh()

    def queued(self, work: Callable[[Any], Any]) -> Callable[[Any], Any]:
        """A callback for viser. What is asked during long work is dropped: it was meant for the shape before."""

        async def callback(event: Any) -> None:  # viser calls coroutines in order, and functions on many threads
            if not self.busy:
                self.jobs.put(lambda: work(event))

        return callback

    def _action(self, work: Callable[[Any], Any]) -> Callable[[Any], Any]:
        def act(event: Any) -> None:
            self.alert.show("")
            try:
                work(event)
            finally:
                self.refresh()

        return self.queued(act)

    def _button(self, label: str, work: Callable[[Any], Any], **looks: Any) -> Any:
        self.buttons.append(self.gui.add_button(label, **looks))
        self.buttons[-1].on_click(self._action(work))
        return self.buttons[-1]

    def _row(self, label: str, works: dict[str, Callable[[], Any]]) -> None:
        self.gui.add_button_group(label, list(works)).on_click(self._action(lambda event: works[event.target.value]()))

    def _add_creating(self) -> None:
        config = self.editor.config
        self.category: Any = self.gui.add_dropdown(
            "Category", [ANY, *config.categories], visible=bool(config.categories)
        )
        self.prompt: Any = self.gui.add_text("Or a prompt", "", visible=config.takes_text)
        self.prompt.on_update(lambda _: setattr(self.category, "disabled", bool(self.prompt.value.strip())))
        self.width = self.gui.add_text("Width (m)", f"{config.metres or 0:g}", visible=bool(config.metres))
        self.seed = self.gui.add_text("Seed", RANDOM)
        self._button("Generate", self._generate, icon=Icon.SPARKLES)
        self.buttons.append(upload := self.gui.add_upload_button("Open a file", color="gray", icon=Icon.FOLDER_OPEN))
        upload.on_upload(self._action(lambda _: self._open(upload.value)))

    def _add_showing(self) -> None:
        self.levels, self.colourings = Choice(self.gui, "Level", ["File"]), Choice(self.gui, "Colour by", ["Clay"])
        self.legend = Text(self.gui, "figure", "max-height:8em;overflow-y:auto")
        self.levels.buttons.on_click(self._action(lambda _: self._show_level(self.levels.pressed)))
        self.colourings.buttons.on_click(self._action(lambda _: setattr(self, "by", self.colourings.pressed)))

    def _add_editing(self) -> None:
        editor, scene = self.editor, self.server.scene
        self.tools = Choice(self.gui, "Tool", list(TOOLS))
        self.tools.buttons.on_click(self._action(lambda _: self._choose(self.tools.pressed)))
        self.hint = Text(self.gui, "note", "opacity:0.65")
        with self.gui.add_folder(None) as self.box_folder:
            self.box = Box(self.stage, self.queued)
            fill, erase = (lambda: editor.fill(self.box.cells)), (lambda: editor.erase(self.box.cells))
            self._row("In the box", {"Fill": fill, "Erase": erase, "Reinvent": self._reinvent})
        self._row("History", {"Undo": self._undo, "Redo": self._redo})
        self.changes = self._button("Regenerate the changes", lambda _: self._regenerate(True), icon=Icon.WAND)
        self._button("Regenerate all", lambda _: self._regenerate(False), color="gray", icon=Icon.REFRESH)
        self.regeneration_note = Text(self.gui, "note", "opacity:0.65")
        scene.on_click()(self._action(self._click))
        scene.on_rect_select(modifier="shift")(self._action(self._drag))

    def _add_saving(self) -> None:
        self.format = self.gui.add_dropdown("Format", io.OUTPUTS)
        self.faces = self.gui.add_text("Triangles", "", hint="At most this many; empty or 0 for no limit")
        self.texture = self.gui.add_checkbox("Texture", False, hint="Bake the colours, by default on 50,000 triangles")
        self.format.on_update(self._fit_format)
        self._button("Download", self._download, icon=Icon.DOWNLOAD)

    async def _fit_format(self, _: Any) -> None:
        self.faces.visible = self.format.value not in (*io.VOXEL_WRITERS, *io.lidar.WRITERS)
        self.texture.visible = holds_texture(Path(f"shape{self.format.value}"))

    def _add_keys(self) -> None:
        commands: list[tuple[str, Any, Any, Callable[[Any], Any]]] = [
            ("Undo", "Z", "cmd/ctrl", lambda _: self._undo()),
            ("Redo", "Z", "cmd/ctrl+shift", lambda _: self._redo()),
            ("Frame the shape", "F", None, lambda _: self.stage.look()),
        ]
        commands += [(f"Tool: {tool}", str(n), None, partial(self._choose, tool)) for n, tool in enumerate(TOOLS, 1)]
        for label, hotkey, modifier, work in commands:
            self.gui.add_command(label, hotkey=hotkey, modifier=modifier).on_trigger(self._action(work))

    def _show_conditioning(self) -> None:
        """Set the prompt and the category in the panel to those of the current shape."""
        self.prompt.value = self.editor.draft.prompt or ""
        self.category.value = self.editor.draft.requested_category or ANY

    def _navigate_history(self, step: Callable[[], None]) -> None:
        if not self.editor.past:
            return
        previous = self.editor.draft
        step()
        current = self.editor.draft
        # Undoing a single voxel must preserve a prompt that was typed for the next regeneration.
        if current.levels is not previous.levels or current.file is not previous.file:
            self._show_conditioning()

    def _undo(self) -> None:
        self._navigate_history(self.editor.undo)

    def _redo(self) -> None:
        self._navigate_history(self.editor.redo)

    async def _cancel_job(self, _: Any) -> None:
        """Release the controls at once. The job ends after its current kernel, and later requests queue behind it."""
        if self.cancellation.request_stop():
            self._release_controls()

    def _release_controls(self) -> None:
        self.status.show(self.idle_status)
        for button in self.buttons:
            button.disabled = button is self.changes and not self.can_regenerate_changes
        self.stop.visible, self.bar.visible, self.busy = False, False, False

    @contextlib.contextmanager
    def _working(self, title: str, reset_camera: bool = False) -> Iterator[Callable[[float], None]]:
        """Yield a progress callback. Stop cancels the block or the meshing of its result, and restores the editor."""
        self.busy = True
        for button in self.buttons:
            button.disabled = True
        self.status.show(f"{title}…")
        self.bar.value, self.bar.visible = 100, True

        def progress(done: float) -> None:
            self.cancellation.raise_if_requested()
            self.status.show(f"{title}… {done:.0%}")
            self.bar.value = min(100 * done, 100)

        try:
            with self.editor.restore_on(CancelledError), self.cancellation.watch_block():
                self.stop.visible = True
                yield progress
                self.prepared_shape = self.stage.prepare_shape(self.editor, self._get_colouring(), reset_camera)
        finally:
            self.stop.visible = False

    def _run_model(self, title: str, work: Callable[..., None], reset_camera: bool = False, **options: Any) -> None:
        text, prompt = self.seed.value.strip(), self.prompt.value.strip() or None
        if text not in ("", RANDOM) and not (text.isdecimal() and len(text) < 100):
            raise InputError(f"a seed is a whole number from 0, or {RANDOM}, not {text!r}")
        seed = int(text) if text.isdecimal() else secrets.randbelow(1_000_000)
        category = None if prompt or self.category.value == ANY else self.category.value
        with self._working(title, reset_camera) as progress:
            work(prompt=prompt, category=category, seed=seed, progress=progress, **options)

    def _generate(self, _: Any) -> None:
        size = parse_number_field(self.width, float)
        self._run_model("Generating", self.editor.generate, reset_camera=True, size=size)

    def _regenerate(self, only_changes: bool) -> None:
        self._run_model("Regenerating", self.editor.regenerate, only_changes=only_changes)

    def _reinvent(self) -> None:
        self._run_model("Reinventing the box", self.editor.reinvent, box=self.box.cells)

    def _open(self, file: viser.UploadedFile) -> None:
        with self._working(f"Opening {file.name}", reset_camera=True):
            self.editor.upload(file.name, file.content)
            self.tool, self.by = "Look", ""
        self._show_conditioning()

    def _download(self, event: viser.GuiEvent) -> None:
        assert event.client
        faces, texture = parse_number_field(self.faces, int), self.texture.visible and self.texture.value
        with self._working("Writing"):
            name, content = self.editor.export(self.format.value, faces or None, texture)
        event.client.send_file_download(name, content, save_immediately=True)
        if message := self.editor.describe_export():
            self.alert.show(message)

    def _making_levels(self) -> contextlib.AbstractContextManager[Any]:
        return contextlib.nullcontext() if self.editor.draft.levels else self._working("Making the levels")

    def _show_level(self, name: str) -> None:
        with self._making_levels():
            self.editor.show(
                next((n for n, each in self.editor.level_names.items() if each == name), self.editor.level)
            )

    def _choose(self, tool: str, _: Any = None) -> None:
        if tool != "Look":
            with self._making_levels():
                self.editor.editable()
        self.tool = tool

    def _click(self, click: viser.SceneClickEvent) -> None:
        ray = self.stage.ray(click)
        if self.tool == "Box":
            for cell in self.editor.cell_under(ray):
                self.box.mark(cell)
        elif self.tool != "Look":
            (self.editor.add if self.tool == "Add" else self.editor.remove)(ray)

    def _drag(self, drag: viser.SceneRectSelectEvent) -> None:
        if self.tool == "Remove":
            self.editor.cut(self.stage.window(drag))

    def _summary(self) -> str:
        draft, shape = self.editor.draft, self.editor.shown
        if isinstance(shape, Mesh):
            facts = [f"{len(shape.faces):,} triangles"]
        else:
            facts = [f"{len(shape):,} {'voxels' if isinstance(shape, Voxels) else 'points'}"]
        facts += [] if draft.seed is None else [f"seed {draft.seed}"]
        if draft.edit_seeds:
            omitted = ["…"] * (len(draft.edit_seeds) > MAX_DISPLAYED_SEEDS)
            seeds = [*omitted, *map(str, draft.edit_seeds[-MAX_DISPLAYED_SEEDS:])]
            facts.append(f"regenerated with seed {', then '.join(seeds)}")
        lines = [draft.name, ", ".join(facts)]
        if draft.changed:
            where = "" if draft.as_opened else f" at {self.editor.level_names[draft.brush]}"
            lines.append(f"{len(draft.added):,} added and {len(draft.removed):,} removed{where}")
        return "\n".join(lines)

    def _get_colouring(self) -> str:
        allowed = colourings(self.editor.shown)
        return self.by if self.by in allowed else allowed[0]

    def refresh(self) -> None:
        """Make the page show the editor's state."""
        editor = self.editor
        prepared_shape, self.prepared_shape = self.prepared_shape, None
        try:
            if editor.past:
                allowed, by = colourings(editor.shown), self._get_colouring()
                with self.server.atomic():  # so that the old shape stays until the new one is there
                    self.stage.show(editor, by, prepared_shape)
                self.regeneration_note.show(editor.describe_regeneration())
                self.legend.show_legend(legend(editor.shown) if by == "Class" else {})
                self.colourings.show(allowed, by)
                self.levels.show(list(editor.level_names.values()), editor.level_names[editor.level])
                self.changes.visible = not editor.draft.as_opened  # such voxels have no detail to keep
                self.tool = "Look" if editor.level == FILE else self.tool
                self.box.show(editor.draft.levels[editor.brush] if self.tool == "Box" else None)
        finally:
            self.idle_status = self._summary() if editor.past else "Generate a shape, or open a file."
            self.can_regenerate_changes = bool(editor.past) and editor.draft.changed
            self.tools.show(list(TOOLS), self.tool)
            self.hint.show(TOOLS[self.tool])
            for folder in self.folders:
                folder.visible = bool(editor.past)
            self.box_folder.visible = self.tool == "Box"
            self._release_controls()

    def run(self) -> None:
        """Work until `close`, or Ctrl-C."""
        (root := logging.getLogger("voxcube")).addHandler(warnings := _Warnings(self.alert))
        try:
            while job := self.jobs.get():
                try:
                    job()
                except CancelledError:
                    continue
                except (InputError, OSError) as error:
                    self.alert.show(str(error))
                except MemoryError:
                    self.alert.show("There is not enough memory for that.")
                except Exception as error:  # the user's edits must outlive a fault of ours
                    log.exception("%s: %s", type(error).__name__, error)
        finally:
            root.removeHandler(warnings)
            self.server.stop()

    def close(self) -> None:
        self.jobs.put(None)
