"""glTF's extensions, skins, morph targets and samplers, on scenes whose result follows from the specification."""

import base64
import json

import numpy as np
import pytest
from test_mesh_reading import BLUE, RED, format_colours, save_texture

from voxcube import InputError, io

SQUARE = np.float32([[0, 0, 0], [1, 0, 0], [1, 1, 0], [0, 1, 0]])
COMPONENT_TYPES = {"uint8": 5121, "float32": 5126}
ACCESSOR_TYPES = {2: "VEC2", 3: "VEC3", 4: "VEC4", 16: "MAT4"}


def build_document(nodes, arrays=(), attributes=None, primitive=None, **entries):
    """Return a scene with a unit square as its mesh. `arrays` are the accessors from index 1."""
    arrays = [SQUARE, *arrays]
    uri_prefix = "data:application/octet-stream;base64,"
    primitive = {"mode": 6, "attributes": {"POSITION": 0, **(attributes or {})}, **(primitive or {})}
    return {
        "nodes": nodes,
        "meshes": [{"primitives": [primitive]}],
        "buffers": [{"uri": uri_prefix + base64.b64encode(array.tobytes()).decode()} for array in arrays],
        "bufferViews": [{"buffer": index, "byteLength": array.nbytes} for index, array in enumerate(arrays)],
        "accessors": [
            {
                "bufferView": index,
                "componentType": COMPONENT_TYPES[array.dtype.name],
                "type": ACCESSOR_TYPES[array.shape[1]],
                "count": len(array),
            }
            for index, array in enumerate(arrays)
        ],
        **entries,
    }


@pytest.fixture
def read_document(tmp_path):
    def read(document):
        (tmp_path / "a.gltf").write_text(json.dumps(document))
        return io.read(tmp_path / "a.gltf", "z")

    return read


@pytest.mark.parametrize("extension", ["KHR_texture_basisu", "VENDOR_unknown"])
def test_unsupported_required_extension_is_rejected(read_document, extension):
    with pytest.raises(InputError, match=extension):
        read_document(build_document([{"mesh": 0}], extensionsRequired=["KHR_materials_unlit", extension]))
    document = build_document([{"mesh": 0}], extensionsUsed=[extension], extensionsRequired=["KHR_materials_unlit"])
    assert len(read_document(document).faces) == 2


def test_hidden_nodes_and_their_descendants_are_omitted(read_document):
    hidden, visible = ({"extensions": {"KHR_node_visibility": {"visible": value}}} for value in (False, True))
    nodes = [{"mesh": 0, **visible}, {"mesh": 0, "translation": [0, 0, 5], "children": [2], **hidden}]
    mesh = read_document(build_document([*nodes, {"mesh": 0, **visible}], extensionsRequired=["KHR_node_visibility"]))
    assert mesh.bounds.tolist() == [[0, 0, 0], [1, 1, 0]]


def test_skinned_mesh_follows_its_joints_and_ignores_its_node(read_document):
    nodes = [
        {"mesh": 0, "skin": 0, "scale": [0.01] * 3},
        {"scale": [2, 2, 2], "children": [2]},
        {"translation": [0, 0, 3]},
    ]
    joint_indices = np.uint8([[0, 1, 0, 0]] * 4)
    weights = np.float32([[1, 0, 0, 0], [1, 0, 0, 0], [0, 1, 0, 0], [0.5, 0.5, 0, 0]])
    inverse_bind_matrices = np.float32([np.eye(4).ravel()] * 2)
    inverse_bind_matrices[1, 14] = -1  # column-major: a translation along z
    document = build_document(
        nodes,
        [joint_indices, weights, inverse_bind_matrices],
        {"JOINTS_0": 1, "WEIGHTS_0": 2},
        skins=[{"joints": [1, 2], "inverseBindMatrices": 3}],
    )
    np.testing.assert_allclose(read_document(document).vertices, [[0, 0, 0], [2, 0, 0], [2, 2, 4], [0, 2, 2]])


@pytest.mark.parametrize(("node", "height"), [({}, 0.5), ({"weights": [1]}, 1)])
def test_default_morph_weights_apply(read_document, node, height):
    offsets = np.float32([[0, 0, 0]] * 3 + [[0, 0, 1]])
    document = build_document([{"mesh": 0, **node}], [offsets], primitive={"targets": [{"POSITION": 1}]})
    document["meshes"][0]["weights"] = [0.5]
    assert read_document(document).vertices[:, 2].tolist() == [0, 0, 0, height]


@pytest.mark.parametrize(("wrap_mode", "expected"), [(33071, "RR" + "B" * 14), (33648, "RRBBBBRR" * 2)])
def test_sampler_wrap_modes(tmp_path, read_document, wrap_mode, expected):
    save_texture(tmp_path / "a.png", [[RED, BLUE]])
    document = build_document(
        [{"mesh": 0}],
        [4 * SQUARE[:, :2]],
        {"TEXCOORD_0": 1},
        {"material": 0},
        materials=[{"pbrMetallicRoughness": {"baseColorTexture": {"index": 0}}}],
        textures=[{"source": 0, "sampler": 0}],
        samplers=[{"wrapS": wrap_mode}],
        images=[{"uri": "a.png"}],
    )
    assert format_colours(read_document(document)) == expected
