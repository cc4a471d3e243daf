"""The union of colored solids as one watertight mesh, and the words that describe it."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from manifold3d import Manifold, OpType

from procedural.colors import Color


@dataclass
class Assembly:
    """The parts of one shape, and the words that are true of it."""

    nouns: list[str]  # interchangeable names, the most common first: "armchair", "easy chair"
    color_name: str = ""  # of the main color
    adjectives: list[str] = field(default_factory=list)  # "tall", "round"
    features: list[str] = field(default_factory=list)  # each follows "with": "armrests", "a slatted back"
    _operations: list[tuple[OpType, list[Manifold]]] = field(default_factory=list)
    _colors: dict[int, Color] = field(default_factory=dict)

    def _append(self, operation: OpType, solid: Manifold, color: Color, mirror: bool) -> None:
        solid = solid.as_original()
        self._colors[solid.original_id()] = color
        if not self._operations or self._operations[-1][0] != operation:
            self._operations.append((operation, []))
        self._operations[-1][1].extend([solid, solid.mirror((1, 0, 0))] if mirror else [solid])

    def add(self, solid: Manifold, color: Color, mirror: bool = False) -> None:
        """With `mirror`, also add the solid's reflection in X. Overlap parts: faces that only touch may not fuse."""
        self._append(OpType.Add, solid, color, mirror)

    def subtract(self, solid: Manifold, color: Color, mirror: bool = False) -> None:
        """Cut `solid` out of all that was added so far. The cut faces take `color`."""
        self._append(OpType.Subtract, solid, color, mirror)

    @cached_property
    def solid(self) -> Manifold:
        """The result of all operations. Read it only once the last part has been added."""
        result = Manifold()
        for operation, solids in self._operations:
            result = Manifold.batch_boolean([result, *solids], operation)
        return result

    def build_mesh(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return vertices [V, 3] in a centered unit box, faces [F, 3] and face colors [F, 3]."""
        mesh = self.solid.to_mesh()
        vertices = np.array(mesh.vert_properties[:, :3], np.float64)
        vertices = (vertices - (vertices.min(0) + vertices.max(0)) / 2) / np.ptp(vertices, axis=0).max()
        colors = np.array([self._colors[run_id] for run_id in mesh.run_original_id], np.float32)
        return vertices, np.array(mesh.tri_verts, np.int32), colors.repeat(np.diff(mesh.run_index) // 3, 0)
