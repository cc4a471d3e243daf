"""A model on disk: `config.json`, and one safetensors file a network. No pickle is read or written."""

import hashlib
from collections.abc import Iterator
from pathlib import Path

import safetensors
import safetensors.torch
import torch
from torch import Tensor, nn

from voxcube.errors import InputError
from voxcube.io.files import read_versioned, remove_partials, replacing, versioned, write_together
from voxcube.models.config import ModelConfig
from voxcube.models.hierarchy import Hierarchy
from voxcube.models.hub import downloaded, is_on_hub
from voxcube.models.settings import from_dict, to_dict

FORMAT, VERSION = "voxcube model", 4
CONFIG, WEIGHTS, RUN = "config.json", "level-*.safetensors", "training/run.json"
CREDITS = "CREDITS.md"  # of the training data, where its licence asks for them
SCALE, SMALLEST_IN_BYTES = ":scale", 16384
BUNDLED = Path(__file__).parents[1] / "pretrained"
BUNDLED_PREFIX = "bundled:"


def bundled_names() -> list[str]:
    return sorted(config.parent.name for config in BUNDLED.glob(f"*/{CONFIG}"))


def is_model_folder(folder: Path) -> bool:
    """Finished or not."""
    return (folder / CONFIG).is_file() or (folder / RUN).is_file()


def find_model(name: str | Path) -> Path:
    """The directory of a bundled model, of one on the Hub, or of a path.

    `bundled:objects` is always the bundled model and `./objects` always a path. `objects` must mean only one of them.
    """
    if isinstance(name, str) and name.removeprefix(BUNDLED_PREFIX) in bundled_names():
        directory = BUNDLED / name.removeprefix(BUNDLED_PREFIX)
        if name in bundled_names() and is_model_folder(Path(name)) and not directory.samefile(name):
            raise InputError(
                f"model {name!r} is ambiguous: write ./{name} for the directory here, "
                f"or {BUNDLED_PREFIX}{name} for the bundled model"
            )
        return directory
    folder = downloaded(str(name), (CONFIG, WEIGHTS, CREDITS)) if is_on_hub(name) else Path(name).expanduser()
    if (folder / CONFIG).is_file():
        return folder
    if is_model_folder(folder):
        raise InputError(f"{folder}: its training has not finished; run the same `voxcube train` again")
    cause = f"it has no {CONFIG}" if folder.exists() else f"no such folder; bundled: {', '.join(bundled_names())}"
    raise InputError(f"{name}: not a model ({cause})")


def read_config(folder: Path) -> ModelConfig:
    return from_dict(read_versioned(folder / CONFIG, FORMAT, VERSION), str(folder / CONFIG))


def _digest(weights: dict[str, Tensor]) -> str:
    digest = hashlib.sha256()
    for _, tensor in sorted(weights.items()):
        digest.update(tensor.half().cpu().numpy().tobytes())
    return digest.hexdigest()


def fingerprint(vae: nn.Module) -> str:
    """Identifies a VAE's weights and latent statistics, whether stored in half or full precision."""
    return _digest(vae.state_dict())


def _packed(weights: dict[str, Tensor], dtype: torch.dtype) -> dict[str, Tensor]:
    stored: dict[str, Tensor] = {}
    for key, value in weights.items():
        if dtype == torch.int8 and value.ndim > 1 and value.numel() >= SMALLEST_IN_BYTES:
            scale = value.abs().amax(tuple(range(1, value.ndim)), keepdim=True).clamp(min=1e-12) / 127
            stored |= {key: (value / scale).round().to(dtype), key + SCALE: scale}
        else:
            stored[key] = value.to(dtype if dtype.is_floating_point else torch.float16)
    return stored


def _unpacked(stored: dict[str, Tensor]) -> dict[str, Tensor]:
    return {key: value * stored.get(key + SCALE, 1) for key, value in stored.items() if not key.endswith(SCALE)}


def _serialised(tensors: dict[str, Tensor], metadata: dict[str, str]) -> bytes:
    return safetensors.torch.save({key: value.cpu().contiguous() for key, value in tensors.items()}, metadata)


def write_tensors(path: Path, tensors: dict[str, Tensor], metadata: dict[str, str]) -> None:
    with replacing(path) as file:
        file.write(_serialised(tensors, metadata))


def read_tensors(path: Path) -> tuple[dict[str, Tensor], dict[str, str]]:
    try:
        with safetensors.safe_open(path, "pt") as file:
            return {key: file.get_tensor(key) for key in file.keys()}, file.metadata() or {}  # noqa: SIM118
    except (safetensors.SafetensorError, FileNotFoundError) as error:
        raise InputError(f"{path}: the weights are missing or damaged ({error})") from None


def network_path(folder: Path, index: int, kind: str) -> Path:
    return folder / f"level-{index}-{kind}.safetensors"


def _files(model: Hierarchy, folder: Path, dtype: torch.dtype) -> Iterator[tuple[Path, bytes]]:
    yield folder / CONFIG, b"".join(versioned(FORMAT, VERSION, to_dict(model.config)))
    for index, level in enumerate(model.levels):
        precision = {"vae": dtype if dtype.is_floating_point else torch.float16}  # it is small, and places every voxel
        stored = {kind: _packed(x.state_dict(), precision.get(kind, dtype)) for kind, x in level.named_children()}
        metadata = {"vae": _digest(_unpacked(stored["vae"]))}
        for kind, weights in stored.items():
            yield network_path(folder, index, kind), _serialised(weights, metadata)


def save_model(model: Hierarchy, folder: Path, dtype: torch.dtype = torch.float32) -> None:
    """`torch.int8` keeps a byte for each entry of a large matrix, and a scale for each row; VAEs keep 16 bits."""
    for names in (CONFIG, WEIGHTS):
        remove_partials(folder, names)
    write_together(_files(model, folder, dtype))


def load_model(name: str | Path) -> Hierarchy:
    folder = find_model(name)
    with torch.random.fork_rng(devices=[]):  # loading leaves the caller's random numbers alone
        model = Hierarchy(read_config(folder))
    for index, level in enumerate(model.levels):
        for kind, network in level.named_children():
            path = network_path(folder, index, kind)
            weights, metadata = read_tensors(path)
            try:
                network.load_state_dict(_unpacked(weights))
            except RuntimeError:
                raise InputError(f"{path}: these weights do not fit the settings in {CONFIG}") from None
            if kind != "vae" and metadata.get("vae") != fingerprint(level.vae):
                raise InputError(f"{path}: this {kind} was trained with another VAE or other latent statistics")
    return model.eval().requires_grad_(False)
