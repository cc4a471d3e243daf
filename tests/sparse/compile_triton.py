"""Compiles every Triton kernel for one architecture, as the back end launches it. Needs no GPU.

Run as a script by test_targets.py, since Triton cannot compile in a process that interprets.
"""

import sys

import torch
import triton
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource

from voxcube.sparse import Grid
from voxcube.sparse.backends import cuda
from voxcube.sparse.backends.cuda import conv, norm, tree

POINTERS = {
    torch.float32: "*fp32",
    torch.float16: "*fp16",
    torch.bfloat16: "*bf16",
    torch.int32: "*i32",
    torch.int64: "*i64",
    torch.uint8: "*u8",
}


def compile_only(kernel, programs, *arguments, **constants):
    signature, aligned = dict.fromkeys(kernel.arg_names, "constexpr"), {}
    for index, (name, value) in enumerate(zip(kernel.arg_names, arguments, strict=False)):
        if value is None:
            constants[name] = None
        elif torch.is_tensor(value):
            signature[name], aligned[index,] = POINTERS[value.dtype], [["tt.divisibility", 16]]
        else:
            signature[name] = "i32"
    built = triton.compile(ASTSource(kernel, signature, constants, aligned), GPUTarget("cuda", int(sys.argv[1]), 32))
    print(
        kernel.__name__, arguments[0].dtype, len(built.asm["cubin"]), built.metadata.shared, "mma" in built.asm["ptx"]
    )


if __name__ == "__main__":
    conv.launch = norm.launch = tree.launch = compile_only
    grid = Grid.full(8)
    table = grid.kernel_map(3).table
    cuda.window(grid.tree, grid.ijk, grid.batch, 3)
    cuda.coordinates(grid.tree, len(grid))
    for dtype in (torch.float32, torch.float16, torch.bfloat16):
        x, line = torch.ones(len(grid), 128, dtype=dtype), torch.ones(1, 128)
        cuda.convolve(x, torch.ones(27, 128, 128, dtype=dtype), table, False, line[0], x)
        cuda.weight_gradient(x, x, table)
    cuda.convolve(x[:, :3], torch.ones(27, 3, 37, dtype=dtype), table, True, None, None)
    cuda.modulate(x, grid.batch, line, line, True, 1)
    cuda.modulate_backward(x, x, grid.batch, line, line, True, 1)
    cuda.moments(x, grid.batch, line)
