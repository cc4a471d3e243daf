"""The 3D half of the page. A shape is scaled into a unit box there, since single floats lose survey coordinates."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np
import viser

from voxcube.viewer.draft import bounds_of
from voxcube.viewer.drawing import Drawing, cubes
from voxcube.viewer.editor import FILE, Editor
from voxcube.viewer.picking import Ray, Window

ADDED = np.array([255, 70, 4], np.uint8)  # orange, in linear light
LIGHTS = ((-0.1, -0.6, 0.8), 2.3), ((0.9, 0.4, 0.2), 0.5), ((-0.7, 0.5, -0.4), 0.6)  # each from a place to the origin
FOV = np.radians(35)
EYE, STEEP_EYE = np.array([[0.5, -0.76, 0.42], [0.35, -0.6, 0.6]])  # the second is for flat shapes, such as scenes


class PreparedShape(NamedTuple):
    """A shape that is encoded for the page, and the transform that it is displayed with."""

    nodes: Drawing
    pivot: np.ndarray
    scale: float
    extents: np.ndarray | None  # on the page; None preserves the cameras


def _transform_to_page(pivot: np.ndarray, scale: float, points: np.ndarray) -> np.ndarray:
    return ((points - pivot) / scale).astype(np.float32)


def _get_hidden_mask(editor: Editor) -> np.ndarray | None:
    """Return which voxels of the displayed level were removed, or None for an opened file."""
    return None if editor.level == FILE else editor.draft.hides(editor.level, editor.draft.levels[editor.level].ijk)


class Stage:
    def __init__(self, server: viser.ViserServer) -> None:
        self.server, self.scene = server, server.scene
        self.pivot, self.scale = np.zeros(3), 1.0  # the middle of the shape's base, and its longest side
        self.sides = np.ones(3)  # on the page
        self.drawing: Drawing | None = None
        self._added: viser.SceneNodeHandle | None = None
        self.scene.configure_default_lights(False)
        self.scene.configure_environment_map(None)
        self.scene.add_light_ambient("/lights/all", intensity=0.8)
        for index, (place, intensity) in enumerate(LIGHTS):
            self.scene.add_light_directional(f"/lights/{index}", intensity=intensity, position=place)
        self.scene.add_grid(
            "/floor",
            4,
            4,
            cell_size=0.125,
            section_size=0.5,
            cell_color=(226, 229, 235),
            section_color=(205, 209, 218),
            fade_distance=2,
            fade_from="origin",
            position=(0, 0, -0.002),
        )
        server.initial_camera.fov, server.initial_camera.near = FOV, 0.002
        self.look()

    def placed(self, points: np.ndarray) -> np.ndarray:
        return _transform_to_page(self.pivot, self.scale, points)

    def unplaced(self, point: Any) -> np.ndarray:
        return np.asarray(point, float) * self.scale + self.pivot

    def ray(self, click: viser.SceneClickEvent) -> Ray:
        return Ray(self.unplaced(click.ray_origin), np.array(click.ray_direction))

    def window(self, drag: viser.SceneRectSelectEvent) -> Window:
        camera, corners = drag.client.camera, np.array([drag.screen_min, drag.screen_max])
        slopes = (2 * corners - 1) * np.tan(camera.fov / 2) * [camera.aspect, 1]
        return Window(self.unplaced(camera.position), viser.transforms.SO3(camera.wxyz).as_matrix(), slopes)

    def look(self) -> None:
        """Turn every camera to the whole shape."""
        middle = np.array([0, 0, self.sides[2] / 2])
        eye = EYE if self.sides[2] > 0.25 else STEEP_EYE
        cameras: list[Any] = [self.server.initial_camera, *(each.camera for each in self.server.get_clients().values())]
        for camera in cameras:
            camera.position, camera.look_at = middle + 1.9 * np.linalg.norm(self.sides) * eye, middle

    def prepare_shape(self, editor: Editor, by: str, reset_camera: bool) -> PreparedShape | None:
        """Mesh and encode the editor's shape unless it is displayed. This changes nothing, so it can be cancelled.

        Another level, or an edit, leaves the view as it is.
        """
        shape, draft = editor.shown, editor.draft
        if self.drawing and self.drawing.shape is shape:
            return None
        pivot, scale, extents = self.pivot, self.scale, None
        low, high = bounds = bounds_of(shape)
        if reset_camera or abs(self.placed(bounds)).max() > 3 or (high - low).max() < self.scale / 3:
            pivot, scale = np.append((low + high)[:2] / 2, low[2]), float((high - low).max())
            extents = (high - low) / scale
        finished = editor.level == FILE or (editor.level == len(draft.levels) - 1 and not draft.as_opened)
        as_surface = finished and "surface" in shape.attributes
        nodes = Drawing(self.scene, shape, as_surface, partial(_transform_to_page, pivot, scale), scale)
        nodes.update(by, _get_hidden_mask(editor))
        return PreparedShape(nodes, pivot, scale, extents)

    def show(self, editor: Editor, by: str, prepared: PreparedShape | None = None) -> None:
        """Display the editor's state, with the result of `prepare_shape` if there is one for the same shape."""
        draft = editor.draft
        if prepared is None or prepared.nodes.shape is not editor.shown:
            prepared = self.prepare_shape(editor, by, reset_camera=self.drawing is None)
        if prepared:
            if self.drawing:
                self.drawing.remove()
            self.drawing, self.pivot, self.scale = prepared.nodes, prepared.pivot, prepared.scale
            if prepared.extents is not None:
                self.sides = prepared.extents
                self.look()
        assert self.drawing
        self.drawing.update(by, _get_hidden_mask(editor))
        self.drawing.send_chunks()
        if len(draft.added):
            added = draft.additions
            self._added = cubes(self.scene, "/added", self.placed(added.centres), added.voxel_size / self.scale, ADDED)
        elif self._added:
            self._added.remove()
            self._added = None
