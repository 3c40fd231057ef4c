"""Fold what comes before a Gemm or Conv into its weights: normalisers, scales, permutations and constants."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ..core import NO_BOUND
from ..nodes import MOVES, Node
from .affine import foldable, keeps_range, with_weights
from .rewriting import Sweep

# Folding an offset makes a layer add terms of this size that must cancel. Float32 then errs by about 1e-6.
_CANCELLING = 16.0
_DEPTH = 8
_FEW = 3  # Slices that are still cheaper than a Gather


class AffineTerm(NamedTuple):
    """Columns (or channels) `places` of the layer's input are `node[:, columns] * scale + offset`."""

    node: Node
    places: np.ndarray
    columns: np.ndarray
    scale: np.ndarray
    offset: np.ndarray

    def on(self, node: Node) -> AffineTerm:
        return self._replace(node=node)

    def through(self, node: Node, scale: np.ndarray, offset: np.ndarray) -> AffineTerm:
        """The same columns, given that their present node is `node * scale + offset`."""
        return self._replace(node=node, scale=self.scale * scale, offset=self.scale * offset + self.offset)


def fold_into_next_layer(node: Node, sweep: Sweep) -> Node | None:
    """W (x[order] * s + o) + b  ->  W' x + b', unless a large mean with a tiny std would lose precision or range."""
    if node.op not in ("Gemm", "Conv") or "group" in node.attrs or sweep.exact:
        return None
    x, (weights, bias) = node.operands[0], node.constants
    if (x.op not in MOVES and x.op != "Clip" and not foldable(x)) or not weights.any():
        return None
    if x.op in MOVES and any(reader.op != node.op for reader in sweep.readers(x)):
        return None  # another reader, such as the memory, needs that node anyway
    every = np.arange(x.shape[1])
    terms = _InputFolder(node, sweep).terms(
        AffineTerm(x, every, every, np.ones(len(every)), np.zeros(len(every))), _DEPTH
    )
    parts, sources = _parts(terms, sweep) if node.op == "Gemm" else ([terms[0].node], every)
    scale, offset = np.zeros(len(every)), np.zeros(len(every))
    for term in terms:
        scale[term.places], offset[term.places] = term.scale, term.offset
    if not parts or (new := sweep.core.concat(parts)) is x:
        return None
    table = weights.reshape(len(weights), len(every), -1)
    bias = bias + np.einsum("mkr,k->m", table, offset) if offset.any() else bias
    folded = _regrouped(table * scale.astype(np.float32)[:, None], sources, new.shape[1])
    return with_weights(sweep.core, node, new, folded.reshape(len(weights), -1, *weights.shape[2:]), bias)


class _InputFolder:
    def __init__(self, layer: Node, sweep: Sweep) -> None:
        self._layer, self._sweep = layer, sweep
        self._padded = any(layer.attrs.get("pads", ()))  # the padding would get an offset too

    def terms(self, term: AffineTerm, depth: int) -> list[AffineTerm]:
        """Express `term` through the earliest nodes that it can be followed back to."""
        node, is_gemm = term.node, self._layer.op == "Gemm"
        if depth == 0:
            return [term]
        if is_gemm and node.op in ("Slice", "Gather"):
            return self.terms(term._replace(node=node.operands[0], columns=node.columns[term.columns]), depth - 1)
        if is_gemm and node.op == "Concat":
            return [found for part in _split(term) for found in self.terms(part, depth - 1)]
        if is_gemm and node.op == "Gemm" and not node.constants[0].any():  # a constant for each agent
            offset = term.offset + term.scale * node.constants[1][term.columns]
            if np.isfinite(offset).all():
                return [term._replace(scale=np.zeros(len(offset)), offset=offset)]
        earlier = self._through_affine(term) or self._through_clip(term) or self._through_reshape(term)
        return self.terms(earlier, depth - 1) if earlier else [term]

    def _through_affine(self, term: AffineTerm) -> AffineTerm | None:
        if (affine := foldable(term.node)) is None:
            return None
        scale, offset = (np.broadcast_to(part, term.node.shape[1])[term.columns] for part in affine)
        found = term.through(term.node.operands[0], scale, offset)
        return found if self._is_precise(found) else None

    def _is_precise(self, term: AffineTerm) -> bool:
        weights = self._layer.constants[0]
        scale, offset = np.ones(weights.shape[1]), np.zeros(weights.shape[1], np.float32)
        scale[term.places], offset[term.places] = term.scale, term.offset
        if not keeps_range(weights, scale, 1):
            return False
        if not offset.any():
            return True
        table = weights.reshape(len(weights), len(offset), -1)
        return not self._padded and np.einsum("mkr,mkr,k->m", table, table, offset**2).max() <= _CANCELLING**2

    def _through_clip(self, term: AffineTerm) -> AffineTerm | None:
        """Clip(x * s + o)  ->  Min(Max(x, low), high) * s + o, where that saves nodes."""
        clip, core = term.node, self._sweep.core
        whole = np.array_equal(np.sort(term.columns), np.arange(clip.shape[1]))
        only_layers_read_it = all(reader.op in ("Gemm", "Conv", *MOVES) for reader in self._sweep.readers(clip))
        if clip.op != "Clip" or not whole or not only_layers_read_it:
            return None
        found, scale, offset, steps = term.on(clip.operands[0]), np.ones(1), np.zeros(1), 0
        while (earlier := self._through_affine(found)) and (affine := foldable(found.node)) and affine[0].all():
            found, scale, offset, steps = earlier, scale * affine[0], scale * affine[1] + offset, steps + 1
        ends = [np.where(abs(b) < NO_BOUND / 2, (b - offset) / scale, b * np.sign(scale)) for b in clip.attrs.values()]
        low, high = np.minimum(*ends), np.maximum(*ends)
        if steps and low.size == 1:
            return found.on(core.elementwise("Clip", [found.node], min=low[0], max=high[0]))
        if steps > 1 or (steps and found.node.is_affine):
            return found.on(core.elementwise("Min", [core.elementwise("Max", [found.node, low]), high]))
        return None

    def _through_reshape(self, term: AffineTerm) -> AffineTerm | None:
        """Arithmetic on an image, before it is flattened for a Gemm."""
        flat = term.node
        if flat.op != "Reshape" or self._layer.op != "Gemm":
            return None
        inner = flat.operands[0]
        if inner.shape[0] != flat.shape[0] or not (affine := foldable(inner)):
            return None
        scale, offset = (np.repeat(part, flat.shape[1] // part.size)[term.columns] for part in affine)
        found = term.through(self._sweep.core.reshape(inner.operands[0], flat.shape), scale, offset)
        return found if self._is_precise(found) else None


def _split(term: AffineTerm) -> list[AffineTerm]:
    """The share of each operand of a Concat."""
    shares, start = [], 0
    for part in term.node.operands:
        here = (term.columns >= start) & (term.columns < start + part.shape[1])
        if here.any():
            places, columns, scale, offset = (array[here] for array in term[1:])
            shares.append(AffineTerm(part, places, columns - start, scale, offset))
        start += part.shape[1]
    return shares


def _parts(terms: list[AffineTerm], sweep: Sweep) -> tuple[list[Node], np.ndarray]:
    """What the new input is joined from, and which of its columns each old column is (-1 for a constant).

    A column that the layer does not read stays out, since a zero weight would turn an infinity there into NaN.
    """
    by_node: dict[Node, list[AffineTerm]] = {}
    for term in terms:
        if term.scale.any():
            by_node.setdefault(term.node, []).append(term)
    parts, sources, width = [], np.full(sum(len(term.places) for term in terms), -1), 0
    for node, shares in by_node.items():
        columns, which = np.unique(np.concatenate([term.columns for term in shares]), return_inverse=True)
        sources[np.concatenate([term.places for term in shares])] = width + which
        pieces = np.split(columns, np.flatnonzero(np.diff(columns) != 1) + 1)
        parts += [sweep.core.select(node, piece) for piece in (pieces if len(pieces) <= _FEW else [columns])]
        width += len(columns)
    return parts, sources


def _regrouped(table: np.ndarray, sources: np.ndarray, width: int) -> np.ndarray:
    """Weights for the new columns: each is the sum of the old columns that read it."""
    if np.array_equal(sources, np.arange(width)):
        return table
    order = np.argsort(sources, kind="stable")[np.count_nonzero(sources < 0) :]
    if len(order) == width:
        return table[:, order]
    return np.add.reduceat(table[:, order], np.searchsorted(sources[order], np.arange(width)), axis=1)
