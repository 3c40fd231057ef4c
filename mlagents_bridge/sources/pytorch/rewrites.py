"""Operators that files hold but torch's ONNX exporter lacks, written with others. Arguments come in torch's order."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch
from torch.nn import functional


def _attention(query: Any, key: Any, value: Any, width: int, heads: int, *rest: Any) -> tuple[Any, Any]:
    weight, bias, out_weight, out_bias, mask, need_weights, average, mask_type = rest
    query, key, value = (one.transpose(0, 1) for one in (query, key, value))
    if mask_type == 2:  # one mask for each agent and head
        mask = mask.flatten(0, 1)
    result, weights = functional.multi_head_attention_forward(
        *(query, key, value, width, heads, weight, bias, None, None, False, 0.0, out_weight, out_bias),
        training=False,
        need_weights=need_weights,
        average_attn_weights=average,
        **{"key_padding_mask" if mask_type == 1 else "attn_mask": mask},
    )
    return result.transpose(0, 1), weights


def _encoder_layer(x: Any, width: int, heads: int, *rest: Any) -> Any:
    projections, (gelu, norm_first, eps), (mask, mask_type) = rest[:4], rest[4:7], rest[15:]
    first_norm, second_norm, inner, outer = (rest[i : i + 2] for i in (7, 9, 11, 13))
    activation = functional.gelu if gelu else functional.relu

    def attend(y: Any) -> Any:
        return _attention(y, y, y, width, heads, *projections, mask, False, True, mask_type)[0]

    def feed_forward(y: Any) -> Any:
        return functional.linear(activation(functional.linear(y, *inner)), *outer)

    for block, (weight, bias) in ((attend, first_norm), (feed_forward, second_norm)):
        if norm_first:
            x = x + block(functional.layer_norm(x, [width], weight, bias, eps))
        else:
            x = functional.layer_norm(x + block(x), [width], weight, bias, eps)
    return x


def _slice_scatter(x: Any, part: Any, axis: int, start: int | None, end: int | None, step: int) -> Any:
    size = int(x.shape[axis])
    order = list(range(size))
    order[start:end:step] = range(size, size + int(part.shape[axis]))
    return torch.cat([x, part], axis).index_select(axis, torch.tensor(order))


def _select_scatter(x: Any, part: Any, axis: int, index: int) -> Any:
    return _slice_scatter(x, part.unsqueeze(axis), axis, index, index + 1 or None, 1)


def _new_tensor(values: Any, dtype: Any, *_: Any) -> Any:
    tensor = torch.as_tensor(values)
    return tensor if dtype is None else torch.ops.aten.to.dtype(tensor, dtype)


def _batch_norm(x: Any, weight: Any, bias: Any, mean: Any, variance: Any, _: float, eps: float) -> tuple:
    return functional.batch_norm(x, mean, variance, weight, bias, eps=eps), None, None


REWRITES: dict[str, Callable[..., Any]] = {
    "_native_multi_head_attention": _attention,
    "_transformer_encoder_layer_fwd": _encoder_layer,
    "_native_batch_norm_legit_no_training": _batch_norm,
    "slice_scatter": _slice_scatter,
    "select_scatter": _select_scatter,
    "_softmax": lambda x, axis, _: x.softmax(axis),
    "_safe_softmax": lambda x, axis, _: x.softmax(axis).nan_to_num(),
    "_log_softmax": lambda x, axis, _: x.log_softmax(axis),
    "_to_copy": lambda x, dtype, *_: x.to(dtype or x.dtype, copy=True),
    "expm1": lambda x: x.exp() - 1,
    "_unsafe_view": torch.reshape,
    "copy": lambda x, new, *_: new.to(x.dtype).expand_as(x).clone(),
    "tensor": _new_tensor,
    "as_tensor": _new_tensor,
    "lift_fresh_copy": torch.clone,
    "native_dropout": lambda x, *_: (x, None),
    **dict.fromkeys(("alias", "cuda", "cpu", "detach_", "lift_fresh"), lambda x: x),
}
