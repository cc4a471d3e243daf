"""A truncated unsigned distance from a small perceptron on blended voxel features (section B.1)."""

from torch import Tensor, nn

from voxcube.models.heads.field import Field, FieldHead, perceptron
from voxcube.sparse import Conv3d, SparseTensor, sample_trilinear

FEATURES, HIDDEN = 16, 32
STEP = 0.5  # voxels


class ImplicitHead(FieldHead):
    signed = False

    def __init__(self, width: int) -> None:
        super().__init__()
        self.spread = Conv3d(width, FEATURES)  # onto a halo, so that a voxel's corners have features all round
        self.distance = perceptron(FEATURES, HIDDEN, HIDDEN, 1)

    def field(self, x: SparseTensor, normals: Tensor) -> Field:
        q = self.spread(x.with_features(x.features.float()).dilate())
        return lambda points, samples: nn.functional.softplus(self.distance(sample_trilinear(q, points, samples)), 20)[
            :, 0
        ]

    def signed_at(self, field: Field, points: Tensor, samples: Tensor, normals: Tensor) -> Tensor:
        """For u = |s| along the normal, (u(s + δ)² − u(s − δ)²) / 4δ is s. Each voxel picks its own outside."""
        ahead, behind = (field(points + sign * STEP * normals, samples) for sign in (1, -1))
        return (ahead.square() - behind.square()) / (4 * STEP)
