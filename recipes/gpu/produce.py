"""produce.py objects|city SEED: generate and voxelize examples for every running job, without PyTorch."""

import itertools
import pickle
import sys
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
from jobs import ASSET_DIRECTORY, Example, Job, load_config
from mixture import TrainingShape, sample_shape, vary_proportions
from towns import generate_town

from voxcube.data.chunks import box_centre, mesh_chunks, moved
from voxcube.data.corruption import corrupt_parents, corrupt_voxels
from voxcube.data.examples import SCAN_REACH
from voxcube.data.varying import scene_variant, shape_variant, spots_on
from voxcube.geometry import scanning
from voxcube.geometry.layout import rasterize_layout
from voxcube.geometry.mesh import Mesh
from voxcube.geometry.scans import Scan
from voxcube.geometry.sight import sight_of
from voxcube.geometry.views import random_view
from voxcube.geometry.voxelize import orient_mesh, voxelize_unit_box
from voxcube.geometry.voxels import Voxels, dense_box
from voxcube.kernels import tree

SCAN_PROBABILITY, PAINTER_CORRUPTION_PROBABILITY = 0.35, 0.35
# Axial blocks average over whole lines, so the denoiser at 256³ also sees crops up to its window's full size.
CROP_SCALES, CROP_SCALE_WEIGHTS = (1.0, 1.6, 2.67), (0.75, 0.2, 0.05)
SHARD_BYTES, SHARD_LENGTH, SHARD_SECONDS = 32 << 20, 256, 5
EXAMPLES_PER_TOWN = {"0-vae": 8, "1-vae": 16, "0-denoiser": 16, "1-denoiser": 10, "2-denoiser": 12}
Examples = Iterator[tuple[Job, Example]]


def pack_level(voxels: Voxels, names: Sequence[str]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the leaves, the masks, and the attributes as one float16 matrix."""
    leaves, masks, _ = tree.build(voxels.ijk)
    columns = [voxels.attributes[name].reshape(len(voxels), -1) for name in names]
    return leaves.copy(), masks.copy(), np.concatenate(columns, 1, dtype=np.float16)


def sample_box(job: Job, mesh: Mesh, scan: Scan | None, rng: np.random.Generator) -> np.ndarray:
    """Return the two corners [2, 3] of an example, in latent voxels."""
    side, crop = job.level.latent_resolution, job.training.crop
    box = np.array([[0, 0, 0], [side, side, side * job.config.height]])
    if not (crop and job.level_index):
        return box
    if job.kind == "denoiser" and job.level.denoiser.axial:
        crop = min(int(crop * rng.choice(CROP_SCALES, p=CROP_SCALE_WEIGHTS)), side)
    centers = spots_on(mesh, 32, rng)
    weights = 1e-9 + ((centers >= -0.5) & (centers + 0.5 <= [1, 1, job.config.height])).all(1)
    if scan:
        weights /= (SCAN_REACH + np.linalg.norm(centers - scan.sensor, axis=1)) ** 2
    center = rng.choice(centers, p=weights / weights.sum())
    lower = np.clip(np.floor((center + 0.5) * side) - crop // 2, 0, side - crop)
    return np.minimum([lower, lower + crop], box[1])


def make_example(job: Job, mesh: Mesh, rng: np.random.Generator, scan: Scan | None = None) -> Example:
    """Voxelize `mesh` for `job`. The result is empty if the crop is."""
    level = job.level
    has_parents = job.level_index > 0 and job.kind != "painter"
    resolutions = [level.latent_resolution, level.resolution] if has_parents else [level.resolution]
    *parents, fine = voxelize_unit_box(mesh, resolutions, sample_box(job, mesh, scan, rng) * level.vae.factor)
    if not len(fine):
        return {}
    example: Example = {}
    if has_parents:
        (coarse,) = parents
        example["is_corrupted"] = rng.random() < level.vae.parent_corruption
        if example["is_corrupted"]:
            coarse, fine = corrupt_parents(coarse, fine, rng)
        example["coarse"] = pack_level(coarse, job.config.levels[job.level_index - 1].attributes)
    if job.kind == "painter" and rng.random() < PAINTER_CORRUPTION_PROBABILITY:
        fine = corrupt_voxels(fine, rng)
    example["fine"] = pack_level(fine, (*level.attributes, "colour") if job.kind == "painter" else level.attributes)
    if scan:
        latent_voxels = coarse if has_parents else dense_box(level.latent_box)
        example["scan"] = sight_of(scan, latent_voxels.ijk, level.latent_resolution)
    if job.kind == "denoiser" and level.denoiser.layout:
        example["layout"] = rasterize_layout(fine, level.denoiser.layout, level.resolution)
    return example


def sample_vae_variant(shape: TrainingShape, rng: np.random.Generator) -> Mesh:
    """Half are also rotated, scaled and translated. Users' meshes may be wound inward, so some artist meshes are."""
    mesh = vary_proportions(shape, rng)
    if rng.random() < 0.5:
        mesh = mesh.transformed(*shape_variant(mesh.extents, 2, rng, 0.1, True))
    return replace(mesh, faces=mesh.faces[:, ::-1].copy()) if shape.is_artist and rng.random() < 0.15 else mesh


def make_object_examples(colored: TrainingShape, rng: np.random.Generator) -> Examples:
    colored = colored._replace(mesh=orient_mesh(colored.mesh, 1 / load_config("objects").resolutions[-1]))
    shape = colored._replace(mesh=colored.mesh.keeping(set()))
    labels = {"category": shape.category, "captions": shape.captions, "is_artist": shape.is_artist}
    vae_repeats = 3 if shape.is_artist else 1  # a VAE also has to reconstruct users' meshes
    if (job := Job("objects", 0, "vae")).needs_examples():
        for _ in range(3 * vae_repeats):
            yield job, make_example(job, sample_vae_variant(shape, rng), rng)
    if (job := Job("objects", 1, "vae")).needs_examples():
        for level_index in (1, 1, 2) * vae_repeats:
            yield job, make_example(job._replace(level_index=level_index), sample_vae_variant(shape, rng), rng)
    if (job := Job("objects", 0, "denoiser")).needs_examples():
        for _ in range(3):
            mesh = vary_proportions(shape, rng)
            view = {"view": random_view(mesh, rng)} if shape.is_artist or rng.random() < 0.12 else {}
            yield job, make_example(job, mesh, rng) | labels | view
    for job in (Job("objects", 1, "denoiser"), Job("objects", 2, "denoiser"), Job("objects", 2, "denoiser")):
        if job.needs_examples():
            yield job, make_example(job, vary_proportions(shape, rng), rng) | labels
    if (job := Job("objects", 1, "painter")).needs_examples() and colored.mesh.materials and rng.random() < 0.6:
        example = make_example(job, vary_proportions(colored, rng), rng)
        yield job, example | labels | {"captions": shape.color_captions}


def make_town_examples(town: Mesh, rng: np.random.Generator) -> Examples:
    config = load_config("city")
    meters = config.metres
    chunk = next(mesh_chunks(town, meters))
    translation = -box_centre(chunk.ground, meters) / meters
    mesh = orient_mesh(moved(chunk.shape, 1 / meters, translation), 1 / config.resolutions[-1])
    scans = []
    for position in scanning.places(chunk.shape, 3, rng, chunk.ground[:2], meters / 8):
        scan = scanning.simulate(chunk.shape, position, scanning.random_sensor(rng), rng, rng.uniform(0, 7))
        scans.append(scan.transformed(np.eye(3) / meters, translation))
    for name, count in EXAMPLES_PER_TOWN.items():
        job = Job.parse_name(f"city-{name}")
        for index in range(count if job.needs_examples() else 0):
            transform, scan = scene_variant(mesh.bounds, 1, rng), None
            if job.kind == "denoiser" and scans and rng.random() < SCAN_PROBABILITY:
                scan = scans[index % len(scans)].transformed(*transform)
            source = job._replace(level_index=1 + index % 2) if name == "1-vae" else job
            yield job, make_example(source, mesh.transformed(*transform), rng, scan)


def stream_examples(model_name: str, rng: np.random.Generator) -> Examples:
    """Blocks while every queue of the model is full or absent."""
    jobs = [Job(model_name, *pair) for pair in itertools.product(range(3), ("vae", "denoiser", "painter"))]
    artist_meshes = pickle.loads((ASSET_DIRECTORY / "artist.pickle").read_bytes()) if model_name == "objects" else {}
    while True:
        if not any(job.needs_examples() for job in jobs):
            time.sleep(0.05)
        elif model_name == "objects":
            yield from make_object_examples(sample_shape(artist_meshes, rng), rng)
        else:
            yield from make_town_examples(generate_town(rng), rng)


def main() -> None:
    shards: dict[Job, list[Example]] = defaultdict(list)
    flush_times: dict[Job, float] = defaultdict(float)
    for job, example in stream_examples(sys.argv[1], np.random.default_rng([int(sys.argv[2]), 7])):
        if "fine" not in example:
            continue
        shard = shards[job]
        shard.append(example)
        is_full = len(shard) >= SHARD_LENGTH or sum(item["fine"][2].nbytes for item in shard) > SHARD_BYTES
        if is_full or time.monotonic() - flush_times[job] > SHARD_SECONDS:
            job.put_shard(shards.pop(job))
            flush_times[job] = time.monotonic()


if __name__ == "__main__":
    main()
