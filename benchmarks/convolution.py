"""A 3³ convolution, forward and forward plus backward, beside the fastest peer whose result is right."""

from collections import defaultdict
from collections.abc import Iterator

import torch
from torch import Tensor

from benchmarks import peers
from benchmarks.inputs import Inputs
from benchmarks.measure import (
    Table,
    against,
    duration,
    geometric_mean,
    on_reference,
    peak_bytes,
    seconds,
    size,
    threads,
)
from benchmarks.peak import beside_bare_loop
from voxcube.sparse import Grid

OBJECTS = [
    (5_000, 32),
    (5_000, 256),
    (50_000, 8),
    (50_000, 64),
    (50_000, 128),
    (200_000, 32),
    (800_000, 64),
    (3_000_000, 16),
]
SCAN_CHANNELS = (16, 64)
PASSES = ("forward", "forward + backward")


def _cases(inputs: Inputs) -> Iterator[tuple[str, Grid, int]]:
    for index, (voxels, channels) in enumerate(OBJECTS):
        yield "object", inputs.surface(voxels, index).grid.to(inputs.device), channels
    for channels in SCAN_CHANNELS if inputs.scan_file else ():
        yield "LiDAR", Grid.from_ijk(inputs.scan()).to(inputs.device), channels


class _Trial:
    def __init__(self, ready: peers.Ready, x: Tensor, upstream: Tensor) -> None:
        self.ready, self.x, self.upstream = ready, x, upstream
        self.threads = 1 if ready.single_threaded else torch.get_num_threads()

    def forward(self) -> Tensor:
        with torch.no_grad():
            return self.ready.forward()

    def both(self) -> list[Tensor]:
        """The output, and the gradients of the features and the weight."""
        out = self.ready.forward()
        of_x, of_weight = torch.autograd.grad(out, (self.x, self.ready.weight), self.upstream)
        return [out.detach(), of_x, self.ready.as_conv3d(of_weight)]

    def timed(self, expected: list[Tensor]) -> tuple[float, float] | None:
        """Seconds for each of PASSES, or None if the results differ."""
        tolerance = 1e-3 if self.x.dtype == torch.float32 else 2e-2
        with threads(self.threads):
            pairs = zip(self.both(), expected, strict=True)
            if not all((a.float() - b.float()).norm() <= tolerance * b.float().norm() for a, b in pairs):
                return None
            return seconds(self.forward), seconds(self.both)


def run(inputs: Inputs) -> str:
    device = inputs.device
    dtype, engines = torch.float16 if device.type == "cuda" else torch.float32, peers.installed(device)
    header = [f"{name}{part}" for name in ("Forward", "With backward") for part in ("", ", best peer")]
    table = Table("Input", "Voxels", "Channels", *header, "Reference", "Of the bare loop", "bf16", "Peak memory")
    ratios, rates, wrong = defaultdict(list), defaultdict(list), set()
    for kind, grid, channels in _cases(inputs):
        x, upstream = (torch.randn(len(grid), channels, device=device, dtype=dtype).requires_grad_() for _ in range(2))
        weight = torch.randn(channels, channels, 3, 3, 3, device=device, dtype=dtype) / (27 * channels) ** 0.5
        ours = _Trial(peers.voxcube(grid, x, weight), x, upstream)
        expected = ours.both()
        own, loop_rates = zip(*(beside_bare_loop(work) for work in (ours.forward, ours.both)), strict=True)
        times = {name: _Trial(engine(grid, x, weight), x, upstream).timed(expected) for name, engine in engines.items()}
        right = {name: pair for name, pair in times.items() if pair}
        wrong |= times.keys() - right.keys()
        if "PyTorch" not in right:
            raise SystemExit(f"voxcube and plain PyTorch disagree on {grid} with {channels} channels")
        with on_reference():
            reference = ours.timed(expected)
        assert reference, "the back ends disagree"
        leads = [theirs / mine for theirs, mine in zip(reference, own, strict=True)]
        ratios["reference"] += leads
        cells, shares = [], []
        operations = 2 * int((grid.kernel_map(3).table >= 0).sum()) * channels**2
        for index, name in enumerate(PASSES):
            best, peer = min((pair[index], peer) for peer, pair in right.items())
            ratios[name].append(best / own[index])
            if "spconv" in right:
                ratios["spconv"].append(right["spconv"][index] / own[index])
            cells += [duration(own[index]), f"{best / own[index]:.1f}× {peer}"]
            shares.append(100 * operations * (1, 3)[index] / own[index] / loop_rates[index])
            if channels >= 64:
                rates[name, kind].append(shares[-1])
        half = _Trial(peers.voxcube(grid, x.detach().bfloat16(), weight), x, upstream)
        half.forward()
        share = "{:.0f}%, {:.0f}%".format(*shares) if device.type == "cpu" else ""
        extras = (
            "{:.1f}×, {:.1f}×".format(*leads),
            share,
            duration(seconds(half.forward)),
            size(peak_bytes(ours.both, device)),
        )
        table.add([kind, f"{len(grid):,}", channels, *cells, *extras])
    if device.type == "cuda":
        lines = [against("Beside spconv's algorithm, geometric mean", geometric_mean(ratios["spconv"] or [1e-9]), 2)]
        lines += [against(f"{name.capitalize()}, geometric mean", geometric_mean(ratios[name]), 1) for name in PASSES]
    else:
        lines = [against(f"{name.capitalize()}, geometric mean", geometric_mean(ratios[name]), 5) for name in PASSES]
        lines += [against(f"{name.capitalize()}, worst case", min(ratios[name]), 3) for name in PASSES]
        lines += [
            against(f"{name.capitalize()}, {kind}, 64 channels up, lowest share of the bare loop", min(values), 80, "%")
            for (name, kind), values in rates.items()
        ]
        lines.append(against("Beside the reference back end, worst case", min(ratios["reference"]), 3))
        lines.append(f"- The bare loop ran at {loop_rates[0] / 1e9:.0f} GFLOP/s.")
    lines += [f"- {name} gave a wrong result in some cases, and was left out of them." for name in sorted(wrong)]
    return f"{table}\n\n" + "\n".join(lines)
