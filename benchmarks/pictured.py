"""How well a model follows pictures: `python -m benchmarks.pictured MODEL FOLDER [--sheet FILE]`.

Each `test` shape is ray traced by Open3D, with shadows and a floor, which no training view has. A pair is right when
the result is nearer to its own shape than to another of the category, by the distance of `benchmarks.quality`.
"""

import argparse
from pathlib import Path

import numpy as np
import open3d
from PIL import Image

from benchmarks.quality import chamfer, fields
from voxcube import Pipeline, io
from voxcube.data.sources import find_sources
from voxcube.geometry.mesh import Mesh
from voxcube.geometry.picture import contact_sheet
from voxcube.geometry.surface import extract_mesh

SIDE = 320
SUN = np.array([0.3, -0.5, 0.81])


def traced(mesh: Mesh, random: np.random.Generator) -> Image.Image:
    mesh, scene = mesh.in_unit_box(), open3d.t.geometry.RaycastingScene()
    scene.add_triangles(mesh.vertices.astype(np.float32), mesh.faces.astype(np.uint32))
    floor = np.array([[-30, -30, 0], [30, -30, 0], [0, 30, 0]]) + np.array([0, 0, mesh.bounds[0, 2] - 1e-3])
    scene.add_triangles(floor.astype(np.float32), np.array([[0, 1, 2]], np.uint32))
    turn, tilt = random.choice([-1, 1]) * random.uniform(0.4, 0.9), random.uniform(0.25, 0.5)
    eye = 2.6 * np.array([np.sin(turn) * np.cos(tilt), -np.cos(turn) * np.cos(tilt), np.sin(tilt)])
    rays = scene.create_rays_pinhole(36, [0, 0, 0], eye.tolist(), [0, 0, -1], 2 * SIDE, 2 * SIDE).numpy()
    hits = {name: values.numpy() for name, values in scene.cast_rays(rays).items()}
    normals = hits["primitive_normals"] * -np.sign((hits["primitive_normals"] * rays[..., 3:]).sum(2, keepdims=True))
    points = rays[..., :3] + rays[..., 3:] * np.minimum(hits["t_hit"], 99)[..., None] + 2e-3 * normals
    towards_sun = np.concatenate([points, np.broadcast_to(SUN, points.shape)], 2).astype(np.float32)
    sunlight = np.maximum(normals @ SUN, 0) * ~scene.test_occlusions(towards_sun).numpy()
    body = random.uniform(0.25, 0.8, 3) * (0.5 + 0.15 * normals[..., 2] + 0.5 * sunlight)[..., None]
    ground = np.where(np.isfinite(hits["t_hit"]), 0.75 + 0.25 * sunlight, 0.95)[..., None]
    pixels = np.where(hits["geometry_ids"][..., None] == 0, body, ground)
    return Image.fromarray((255 * pixels.clip(0, 1)).astype(np.uint8)).reduce(2)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.pictured", description=__doc__)
    parser.add_argument("model")
    parser.add_argument("folder", type=Path)
    parser.add_argument("--sheet", type=Path, help="draws the first test shape of each category, and does no more")
    options = parser.parse_args()
    pipeline, sources = Pipeline.from_pretrained(options.model), find_sources([options.folder])
    sources = [source for source in sources if source.split == "test"]
    labels, meshes = np.array([source.category for source in sources]), [io.read_mesh(s.path) for s in sources]

    def picture(index: int) -> Image.Image:
        return traced(meshes[index], np.random.default_rng(index))

    if options.sheet:
        given = [picture(index) for index in np.unique(labels, return_index=True)[1]]
        pairs = [(image, pipeline(image=image, seed=0)[0].picture(SIDE)) for image in given]
        small = [each.resize((160, 160), Image.Resampling.LANCZOS) for pair in pairs for each in pair]
        contact_sheet(small, 8).save(options.sheet, optimize=True)
        return
    drawn = (pipeline(image=picture(n), seed=n, resolution=pipeline.resolutions[1])[0] for n in range(len(meshes)))
    distances = chamfer(fields(extract_mesh(shape.levels[-1]) for shape in drawn), fields(meshes))
    rivals = (labels[:, None] == labels) & ~np.eye(len(labels), dtype=bool)
    right = (distances.diagonal()[:, None] < distances) & rivals
    print(f"{len(labels)} shapes, {rivals.sum()} pairs: {right.sum() / rivals.sum():.1%} are nearer to their own shape")
    shares = {name: right[labels == name].sum() / max(rivals[labels == name].sum(), 1) for name in np.unique(labels)}
    print("  " + ", ".join(f"{name} {share:.0%}" for name, share in shares.items()))


if __name__ == "__main__":
    main()
