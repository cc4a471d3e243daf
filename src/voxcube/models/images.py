"""Pictures as tokens, through DINOv2. It is frozen, and no part of a model's folder."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from voxcube.errors import InputError
from voxcube.models.config import ImageConfig
from voxcube.models.hub import SAFELY, loading
from voxcube.sparse import sent

MEAN, DEVIATION = np.array([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]], np.float32) * 255  # of ImageNet


class ImageEncoder:
    def __init__(self, config: ImageConfig, device: torch.device) -> None:
        self.config, self.device = config, device
        with loading("image", config.encoder) as transformers:
            self.network = transformers.AutoModel.from_pretrained(config.encoder, **SAFELY).to(device).eval()
        if (width := self.network.config.hidden_size) != config.width:
            raise InputError(f"image encoder {config.encoder!r}: has width {width}, not {config.width}")
        self._mean, self._deviation = torch.from_numpy(MEAN).to(device), torch.from_numpy(DEVIATION).to(device)

    @torch.no_grad()
    def __call__(self, pictures: Sequence[np.ndarray]) -> Tensor:
        """Square RGB pictures of uint8 -> [B, 1 + patches², width]: the class token, and the patches' pooled."""
        pixels = (sent(torch.from_numpy(np.stack(pictures)), self.device) - self._mean) / self._deviation
        tokens = self.network(pixel_values=pixels.permute(0, 3, 1, 2)).last_hidden_state.float()
        side = pixels.shape[1] // self.network.config.patch_size
        patches = tokens[:, -side * side :].mT.unflatten(2, (side, side))
        return torch.cat([tokens[:, :1], functional.adaptive_avg_pool2d(patches, self.config.patches).flatten(2).mT], 1)
