"""An untrained scene model of 32 m, 16 m high, with voxels of 2 m and 1 m, and inputs for it."""

import numpy as np
import torch
import trimesh

from voxcube.geometry.classes import SCENE_CLASSES
from voxcube.geometry.mesh import Mesh
from voxcube.models.hierarchy import Hierarchy
from voxcube.models.presets import tiny
from voxcube.models.settings import overridden, parse_setting

OVERRIDES = [
    "metres=32.0",
    f"classes={list(SCENE_CLASSES)}",
    f"attributes.semantic.channels={len(SCENE_CLASSES)}",
    "levels.0.height=0.5",
    "levels.0.attributes=['normal', 'semantic']",
    "levels.0.denoiser.scan=8",
    "levels.0.denoiser.sampling.steps=1",
    "levels.1.attributes=['normal', 'surface', 'semantic']",
    "levels.1.denoiser.sampling.steps=1",
    "levels.1.denoiser.sampling.inherits_classes=true",
]


def build_scene_model():
    torch.manual_seed(0)
    return Hierarchy(overridden(tiny(), map(parse_setting, OVERRIDES), "test")).eval()


def build_scene_mesh(*boxes):
    """Return a labeled mesh of `boxes`, each a class name and its lowest and highest corner."""
    meshes = [trimesh.creation.box(bounds=np.array(corners, float)) for _, *corners in boxes]
    combined = trimesh.util.concatenate(meshes)
    labels = np.repeat([SCENE_CLASSES.index(name) for name, *_ in boxes], 8).astype(np.int32)
    faces = np.asarray(combined.faces, np.int32)
    return Mesh(np.asarray(combined.vertices), faces, {"semantic": labels}, SCENE_CLASSES)
