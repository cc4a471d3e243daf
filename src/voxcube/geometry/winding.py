"""Repair the winding of double-sided and inconsistently wound meshes, so that voxel normals point outward.

Edges are matched by the positions of their vertices, because a file may give each face its own vertices.
"""

from typing import NamedTuple

import numpy as np

from voxcube.geometry.mesh import Mesh
from voxcube.geometry.visibility import measure_visibility
from voxcube.kernels.jit import compiled, inlined

DEFAULT_DIRECTION = (0.31, 0.53, 0.79)  # for a surface with no outside; no axis or diagonal is perpendicular to it
SAMPLED_EDGE_LENGTH = 8.0  # in voxels; the initial check samples shorter edges in proportion to their squared length
FOLD_COSINE = -0.9  # adjacent faces with a lower cosine may be the two sides of one surface
MIN_MAJORITY = 0.5  # the net fraction of an open component's area that decides its winding
MIN_VISIBILITY = 0.02
MIN_VISIBILITY_CONTRAST = 0.1
MIN_FRONT_TO_BACK_RATIO = 2  # of visible area, above which a patch of an open component already faces outward


@inlined
def _mix_bits(value: np.uint64) -> np.uint64:
    value = (value ^ (value >> np.uint64(32))) * np.uint64(0xD6E8FEB86659FD93)
    return value ^ (value >> np.uint64(29))


@inlined
def _hash_edge(start_key: np.uint64, end_key: np.uint64) -> np.int64:
    """Return a key that the reversed edge negates, so the keys of a surface sum to those of its boundary."""
    return np.int64(_mix_bits(start_key ^ end_key) * (end_key - start_key))


@compiled
def _hash_vertices(vertex_bits: np.ndarray) -> np.ndarray:
    keys = np.empty(len(vertex_bits), np.uint64)
    for index in range(len(keys)):
        key = np.uint64(1)
        for axis in range(3):
            key = _mix_bits(_mix_bits(key ^ vertex_bits[index, axis]))
        keys[index] = key
    return keys


@compiled
def _sample_edge_keys(vertices: np.ndarray, vertex_keys: np.ndarray, faces: np.ndarray, box: np.ndarray) -> np.ndarray:
    """Return the keys of sampled edges of the faces that overlap `box`. Coincident edges are sampled together."""
    keys, key_count = np.empty(3 * len(faces), np.int64), 0
    for face in range(len(faces)):
        a, b, c = np.uint32(faces[face, 0]), np.uint32(faces[face, 1]), np.uint32(faces[face, 2])
        is_outside = False
        for axis in range(3):
            is_outside |= max(vertices[a, axis], vertices[b, axis], vertices[c, axis]) < box[0, axis]
            is_outside |= min(vertices[a, axis], vertices[b, axis], vertices[c, axis]) > box[1, axis]
        if is_outside or vertex_keys[a] in (vertex_keys[b], vertex_keys[c]) or vertex_keys[b] == vertex_keys[c]:
            continue
        for _ in range(3):
            x, y, z = vertices[a, 0] - vertices[b, 0], vertices[a, 1] - vertices[b, 1], vertices[a, 2] - vertices[b, 2]
            uniform_sample = np.int64((vertex_keys[a] ^ vertex_keys[b]) & np.uint64(0xFFFF)) / 0x10000
            if uniform_sample * SAMPLED_EDGE_LENGTH**2 < x * x + y * y + z * z:
                keys[key_count] = _hash_edge(vertex_keys[a], vertex_keys[b])
                key_count += 1
            a, b, c = b, c, a
    return keys[:key_count]


@compiled
def _measure_faces(
    vertices: np.ndarray, vertex_keys: np.ndarray, faces: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return edge keys [F, 3], which are 0 for a collapsed face, vector areas [F, 3] and areas [F]."""
    edge_keys, vector_areas = np.zeros((len(faces), 3), np.int64), np.empty((len(faces), 3))
    areas = np.zeros(len(faces))
    for face in range(len(faces)):
        a, b, c = faces[face, 0], faces[face, 1], faces[face, 2]
        is_collapsed = vertex_keys[a] in (vertex_keys[b], vertex_keys[c]) or vertex_keys[b] == vertex_keys[c]
        for axis in range(3):
            u, v = (axis + 1) % 3, (axis + 2) % 3
            cross = (vertices[b, u] - vertices[a, u]) * (vertices[c, v] - vertices[a, v])
            cross -= (vertices[b, v] - vertices[a, v]) * (vertices[c, u] - vertices[a, u])
            vector_areas[face, axis] = cross / 2
            areas[face] += cross * cross / 4
            if not is_collapsed:
                edge_keys[face, axis] = _hash_edge(vertex_keys[faces[face, axis]], vertex_keys[faces[face, u]])
        areas[face] = np.sqrt(areas[face])
    return edge_keys, vector_areas, areas


@compiled
def _find_first_occurrences(keys: np.ndarray) -> np.ndarray:
    """Return the index of the first equal element for each of the hashed `keys`. A key of 0 equals no other."""
    shift = 60
    while 1 << (64 - shift) < 2 * len(keys):
        shift -= 1
    table, first_indices = np.full(1 << (64 - shift), -1, np.int32), np.empty(len(keys), np.int32)
    for index in range(len(keys)):
        first_indices[index] = index
        if keys[index] == 0:
            continue
        slot = np.int64(_mix_bits(np.uint64(keys[index])) >> np.uint64(shift))
        while table[slot] >= 0 and keys[table[slot]] != keys[index]:
            slot = (slot + 1) & (len(table) - 1)
        if table[slot] < 0:
            table[slot] = index
        first_indices[index] = table[slot]
    return first_indices


@inlined
def _find_root(parents: np.ndarray, is_flipped: np.ndarray, face: int) -> tuple[int, bool]:
    """Return the root of `face` and whether their windings differ, and halve the path between them."""
    parity = False
    while parents[face] != face:
        parent = parents[face]
        is_flipped[face] ^= is_flipped[parent]
        parents[face] = parents[parent]
        parity ^= is_flipped[face]
        face = parents[face]
    return face, parity


@compiled
def _connect_faces(links: np.ndarray, is_opposed: np.ndarray, face_count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return each face's root, and whether it must flip to match that root. Earlier `links` [L, 2] take priority."""
    parents, is_flipped = np.arange(face_count), np.zeros(face_count, np.bool_)
    for link in range(len(links)):
        first_root, first_parity = _find_root(parents, is_flipped, links[link, 0])
        second_root, second_parity = _find_root(parents, is_flipped, links[link, 1])
        if first_root != second_root:
            child = max(first_root, second_root)
            parents[child] = min(first_root, second_root)
            is_flipped[child] = first_parity ^ second_parity ^ is_opposed[link]
    for face in range(face_count):  # a parent precedes its children
        is_flipped[face] ^= is_flipped[parents[face]]
        parents[face] = parents[parents[face]]
    return parents, is_flipped


class _Adjacency(NamedTuple):
    links: np.ndarray  # [L, 2]: the faces at each edge that has exactly two
    is_opposed: np.ndarray  # [L]: whether their windings differ
    has_free_edge: np.ndarray  # [F]: whether a face has an edge that no other face shares


@compiled
def _build_adjacency(edge_keys: np.ndarray, edge_indices: np.ndarray, face_mask: np.ndarray) -> _Adjacency:
    """Link the faces in `face_mask`. `edge_indices` [F, 3] are equal for coincident edges."""
    face_counts, last_half_edges = np.zeros(edge_indices.size, np.int32), np.empty(edge_indices.size, np.int32)
    for half_edge in range(edge_indices.size):
        if face_mask[half_edge // 3]:
            edge = edge_indices[half_edge // 3, half_edge % 3]
            face_counts[edge], last_half_edges[edge] = face_counts[edge] + 1, half_edge
    links, is_opposed = np.empty((edge_indices.size // 2, 2), np.int32), np.empty(edge_indices.size // 2, np.bool_)
    has_free_edge, link_count = np.zeros(len(face_mask), np.bool_), 0
    for half_edge in range(edge_indices.size):
        face, corner = half_edge // 3, half_edge % 3
        if not face_mask[face]:
            continue
        edge = edge_indices[face, corner]
        has_free_edge[face] |= face_counts[edge] == 1
        partner = last_half_edges[edge]
        if face_counts[edge] == 2 and partner != half_edge:
            links[link_count, 0], links[link_count, 1] = face, partner // 3
            is_opposed[link_count] = edge_keys[face, corner] == edge_keys[partner // 3, partner % 3]
            link_count += 1
    return _Adjacency(links[:link_count], is_opposed[:link_count], has_free_edge)


class _Duplicates(NamedTuple):
    patches: np.ndarray  # [F]: the first face of each face's consistently wound region
    originals: np.ndarray  # [F]: a face of the first polygon that coincides with this face's polygon
    is_copy: np.ndarray  # [F]
    is_reversed: np.ndarray  # [F]: relative to its original
    is_double_sided: np.ndarray  # [F]


def _find_duplicates(
    edge_keys: np.ndarray, adjacency: _Adjacency, vector_areas: np.ndarray, areas: np.ndarray
) -> _Duplicates:
    """Match coincident polygons by their boundaries, because the two sides may be triangulated differently."""
    face_count, (first, second) = len(areas), adjacency.links.T
    dot_products = np.einsum("lx,lx->l", vector_areas.take(first, 0), vector_areas.take(second, 0))
    is_fold = dot_products < FOLD_COSINE * areas[first] * areas[second]
    links = adjacency.links.compress(~adjacency.is_opposed & ~is_fold, 0)
    patches, _ = _connect_faces(links, np.zeros(len(links), bool), face_count)
    boundary_keys = np.zeros(face_count, np.int64)
    np.add.at(boundary_keys, patches, edge_keys.sum(1))
    # A patch with an interior vertex has a cycle of links, and its boundary does not determine it.
    link_counts = np.bincount(patches[links[:, 0]], minlength=face_count)
    boundary_keys[link_counts >= np.bincount(patches, minlength=face_count)] = 0
    originals = _find_first_occurrences(abs(boundary_keys))[patches]
    is_reversed = boundary_keys[patches] != boundary_keys[originals]
    is_double_sided = np.bincount(originals, is_reversed)[originals] > 0
    return _Duplicates(patches, originals, originals != patches, is_reversed, is_double_sided)


def _repair_winding(vertices: np.ndarray, vertex_keys: np.ndarray, faces: np.ndarray) -> np.ndarray:
    edge_keys, vector_areas, areas = _measure_faces(vertices, vertex_keys, faces)
    edge_indices = _find_first_occurrences(abs(edge_keys).ravel()).reshape(-1, 3)
    is_valid = edge_keys[:, 0] != 0
    adjacency = _build_adjacency(edge_keys, edge_indices, is_valid)
    duplicates = _find_duplicates(edge_keys, adjacency, vector_areas, areas)
    patches, originals, is_copy, is_reversed, is_double_sided = duplicates
    is_original = is_valid & ~is_copy
    if is_copy.any():
        adjacency = _build_adjacency(edge_keys, edge_indices, is_original)
    if not adjacency.is_opposed.any() and not is_double_sided.any():
        return faces
    order = np.argsort(adjacency.is_opposed, kind="stable")  # a consistently wound region flips only as a whole
    components, is_flipped = _connect_faces(adjacency.links[order], adjacency.is_opposed[order], len(faces))
    signs = np.where(is_flipped, -1, 1)

    def sum_by_component(values: np.ndarray) -> np.ndarray:
        return np.bincount(components, values * is_original, len(faces))

    boundary_keys = np.zeros(len(faces), np.int64)
    np.add.at(boundary_keys, components, edge_keys.sum(1) * signs * is_original)
    is_closed = boundary_keys == 0
    is_single_sided = is_valid & ~is_double_sided
    single_sided_counts = sum_by_component(is_single_sided)
    double_sided_counts = sum_by_component(is_double_sided)
    is_ambiguous = sum_by_component(is_flipped) + double_sided_counts > 0
    if edge_keys[is_single_sided].sum() == 0:
        # Where two closed solids touch, their coincident faces are no defect.
        single_sided_edges = np.bincount(edge_indices[is_single_sided].ravel(), minlength=edge_indices.size)
        touches_solid = sum_by_component(single_sided_edges[edge_indices].any(1)) > 0
        has_free_edge = sum_by_component(adjacency.has_free_edge) > 0
        is_ambiguous &= ~touches_solid | has_free_edge | is_closed | (single_sided_counts > 0)
    if not is_ambiguous.any():
        return faces

    # A positive score confirms the winding of the component's root, and 0 leaves the component as it is.
    offsets = vertices[faces[:, 0]] - vertices[faces[components, 0]]
    volumes = sum_by_component(signs * np.einsum("fx,fx->f", offsets, vector_areas))
    component_areas = sum_by_component(areas)
    net_areas = sum_by_component(signs * areas * is_single_sided)
    scores = np.where(is_closed, volumes, net_areas)
    needs_visibility = is_ambiguous & ~is_closed & (abs(net_areas) <= MIN_MAJORITY * component_areas)
    front_areas, back_areas = np.zeros((2, len(faces)))
    if (is_ambiguous & ~is_closed).any():
        front_areas[is_original], back_areas[is_original] = measure_visibility(
            Mesh(vertices, faces[is_original]), vector_areas[is_original]
        )
        visible_areas = sum_by_component(front_areas + back_areas)
        contrasts = sum_by_component(signs * (front_areas - back_areas))
        default_scores = sum_by_component(signs * (vector_areas @ DEFAULT_DIRECTION))
        tie_scores = np.where(single_sided_counts > 0, net_areas, default_scores)
        visibility_scores = np.where(abs(contrasts) > MIN_VISIBILITY_CONTRAST * visible_areas, contrasts, tie_scores)
        is_visible = visible_areas > MIN_VISIBILITY * component_areas
        scores = np.where(needs_visibility & is_visible, visibility_scores, scores)

    face_scores = ((scores * is_ambiguous)[components] * signs)[originals]
    is_inward = np.where(is_reversed, face_scores > 0, face_scores < 0)
    # Separate parts that share an edge may be wound in opposite directions although both face outward.
    faces_outward = np.bincount(patches, front_areas - MIN_FRONT_TO_BACK_RATIO * back_areas, len(faces)) > 0
    is_inward &= is_double_sided | is_closed[components] | ~faces_outward[patches[originals]]
    repaired_faces = np.where(is_inward[:, None], faces[:, ::-1], faces)
    repaired_faces[is_inward & is_double_sided] = 0
    return repaired_faces


def orient_faces(vertices: np.ndarray, faces: np.ndarray, box: np.ndarray) -> np.ndarray:
    """Return `faces` with inward faces reversed and inward copies collapsed, so that face indices stay valid.

    `vertices` and `box` [2, 3] are in voxel units. Only a defect within `box` triggers the repair, and a connected
    component that is single-sided and consistently wound is never changed.
    """
    vertex_keys = _hash_vertices(np.ascontiguousarray(vertices, np.float64).view(np.uint64))
    # Each directed edge of a consistently wound manifold occurs once.
    edge_keys = np.sort(_sample_edge_keys(vertices, vertex_keys, faces, box))
    has_repeated_edge = (edge_keys[1:] == edge_keys[:-1]).any()
    return _repair_winding(vertices, vertex_keys, faces) if has_repeated_edge else faces
