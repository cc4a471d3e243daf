"""Stand-ins for the image model: true renders of a mesh, and a tiny pipeline with random weights."""

import io
from dataclasses import replace

import numpy as np
from PIL import Image

from voxcube.geometry.materials import Materials, Texture
from voxcube.texture.views import Camera, View


def blotched(mesh):
    """With a texture of random colours, about 16 blotches to its longest side."""
    blotches = np.random.default_rng(0).integers(256, size=(24, 24, 3), dtype=np.uint8)
    Image.fromarray(blotches).resize((1024, 1024), Image.Resampling.BICUBIC).save(file := io.BytesIO(), "BMP")
    uv = (mesh.in_unit_box().vertices @ [[0.65, 0], [0, 0.65], [0.35, 0.25]] + 0.5)[mesh.faces]
    only = np.zeros(len(uv), np.int32), np.ones((1, 3), np.float32), {0: Texture(file.getvalue())}
    return replace(mesh, attributes={}, materials=Materials(*only, uv))


def psnr(a, b):
    return -10 * np.log10(np.mean((a - b) ** 2))


def render(mesh, view):
    """The mesh's own colours, unlit, on black."""
    image, shown = np.zeros((*view.faces.shape, 3), np.float32), view.faces >= 0
    faces = view.faces[shown]
    points = np.einsum("nc,ncx->nx", view.weights[shown], mesh.vertices[mesh.faces[faces]])
    image[shown] = mesh.attributes_at(faces, points)["colour"]
    return image


def psnr_from_new_views(original, result):
    """Over the shape's pixels, from each of three directions that no painted view has. They have the same faces."""
    views = (View.of(original, Camera(*angles, ""), 300) for angles in ((20, 50), (160, -35), (250, 5)))
    return [psnr(*(render(each, view)[view.faces >= 0] for each in (original, result))) for view in views]


class TruePainter:
    def __init__(self, mesh, size=256):
        self.mesh, self.size, self.calls = mesh, size, []

    def __call__(self, prompt, view, image, freedom, seed):
        self.calls.append((view, image, freedom))
        return render(self.mesh, view)


def saved_pipeline(folder, **how):
    import diffusers
    import torch
    import transformers

    torch.manual_seed(0)
    letters = [*"abcdefghijklmnopqrstuvwxyz,"]
    words = ["<|startoftext|>", "<|endoftext|>", *letters, *(f"{letter}</w>" for letter in letters)]
    layers = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2}
    text = transformers.CLIPTextConfig(**layers, vocab_size=len(words), bos_token_id=0, eos_token_id=1)
    pipeline = diffusers.StableDiffusionDepth2ImgPipeline(
        vae=diffusers.AutoencoderKL(
            down_block_types=["DownEncoderBlock2D"] * 2,
            up_block_types=["UpDecoderBlock2D"] * 2,
            block_out_channels=[4, 4],
            norm_num_groups=2,
            mid_block_add_attention=False,
        ),
        text_encoder=transformers.CLIPTextModel(text),
        tokenizer=transformers.CLIPTokenizer({word: n for n, word in enumerate(words)}, [], model_max_length=77),
        unet=diffusers.UNet2DConditionModel(
            sample_size=64,
            in_channels=5,
            down_block_types=["DownBlock2D"] * 3,
            up_block_types=["UpBlock2D"] * 3,
            block_out_channels=[4, 4, 8],
            layers_per_block=1,
            norm_num_groups=2,
            cross_attention_dim=8,
            attention_head_dim=2,
        ),
        scheduler=diffusers.PNDMScheduler(beta_schedule="scaled_linear", skip_prk_steps=True, steps_offset=1),
        depth_estimator=None,
        feature_extractor=None,
    )
    pipeline.save_pretrained(folder, **how)
    return folder
