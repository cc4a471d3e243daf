"""Which children a decoder keeps."""

import torch
from torch import Tensor

from voxcube.sparse import Grid, SparseTensor


def true_children(parents: Grid, children: Grid) -> Tensor:
    """[parents, 8] of 0 and 1: which of each parent's children are in `children`."""
    return SparseTensor(children.coarsen(), children.siblings.float()).on(parents).features


def choose_children(parents: Grid, logits: Tensor, limit: int, may_be_empty: bool) -> Tensor:
    """[parents, 8] bool: the children with positive `logits`, but in each sample at most the `limit` likeliest.

    Every parent keeps its likeliest child, so that each level stays the coarsening of the next. Where
    parents `may_be_empty`, only each sample does.
    """
    logits = logits.nan_to_num()
    if not may_be_empty:
        logits.scatter_(1, logits.argmax(1, keepdim=True), torch.inf)
    keep = logits > 0
    for scores, kept in zip(logits.split(parents.counts), keep.split(parents.counts), strict=True):
        count = int(kept.sum())
        allowed = max(1, min(count, limit), 0 if may_be_empty else len(scores))
        if len(scores) and allowed != count:
            kept.zero_().view(-1)[scores.flatten().topk(allowed).indices] = True
    return keep
