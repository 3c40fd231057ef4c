"""What a TorchScript or .pt2 file may name: tensors, modules and arithmetic. Anything else is refused."""

from __future__ import annotations

import re
from collections.abc import Iterable

from ...errors import ModelError
from ...text import quoted

# Operators of torch's `aten` namespace. None of them reaches a file, the network or memory outside its own tensors.
_ARITHMETIC = """
    abs absolute acos acosh add addcdiv addcmul arccos arcsin arctan arctan2 asin asinh atan atan2 atanh ceil clamp
    clamp_max clamp_min clip copysign cos cosh deg2rad div divide erf erfc erfinv exp exp2 expm1 floor floor_divide
    floordiv fmax fmin fmod frac hypot lerp log log10 log1p log2 logaddexp logit maximum minimum mul multiply nan_to_num
    neg negative pow rad2deg reciprocal remainder round rsqrt rsub sgn sign sin sinh sqrt square sub subtract tan
    true_divide trunc xlogy
"""
_LOGIC = """
    __and__ __contains__ __iand__ __ior__ __is__ __isnot__ __not__ __or__ __xor__ all allclose any bitwise_and
    bitwise_not bitwise_or bitwise_xor eq equal ge greater gt isclose isfinite isinf isnan le less logical_and
    logical_not logical_or logical_xor lt masked_fill ne where
"""
_REDUCTIONS = """
    amax amin argmax argmin argsort bucketize cdist cosine_similarity count_nonzero cumprod cumsum frobenius_norm
    linalg_norm linalg_vector_norm logsumexp max mean median min norm prod sort std std_mean sum topk var var_mean
"""
_ACTIVATIONS = """
    _log_softmax _safe_softmax _softmax celu elu gelu glu hardshrink hardsigmoid hardswish hardtanh leaky_relu
    log_sigmoid log_softmax mish prelu relu relu6 rrelu selu sigmoid silu softmax softplus softshrink tanh threshold
"""
_LAYERS = """
    _adaptive_avg_pool2d _convolution _convolution_mode _native_batch_norm_legit_no_training
    _native_multi_head_attention _nested_tensor_from_mask _nested_tensor_from_mask_left_aligned
    _transformer_encoder_layer_fwd _upsample_bicubic2d_aa _upsample_bilinear2d_aa _upsample_lanczos2d_aa
    _upsample_nearest_exact1d _upsample_nearest_exact2d _upsample_nearest_exact3d _weight_norm __interpolate
    adaptive_avg_pool1d adaptive_avg_pool2d adaptive_avg_pool3d adaptive_max_pool1d adaptive_max_pool2d addmm addmv
    alpha_dropout avg_pool1d avg_pool2d avg_pool3d baddbmm batch_norm bilinear bmm conv1d conv2d conv3d
    conv_transpose1d conv_transpose2d convolution cross dot dropout einsum embedding embedding_renorm
    feature_alpha_dropout feature_dropout group_norm gru gru_cell instance_norm layer_norm linalg_cross linear lstm
    lstm_cell matmul max_pool1d max_pool1d_with_indices max_pool2d max_pool2d_with_indices max_pool3d mm mv
    native_dropout native_group_norm native_layer_norm one_hot outer pixel_shuffle pixel_unshuffle rms_norm rnn_relu
    rnn_relu_cell rnn_tanh rnn_tanh_cell scaled_dot_product_attention tensordot upsample_bicubic2d upsample_bilinear2d
    upsample_linear1d upsample_nearest1d upsample_nearest2d upsample_nearest3d upsample_trilinear3d
"""
_LAYOUT = """
    _unsafe_view alias atleast_1d atleast_2d broadcast_tensors broadcast_to cat chunk clone concat concatenate
    constant_pad_nd contiguous copy detach diag diag_embed diagonal expand expand_as flatten flip gather hstack index
    index_add index_copy index_fill index_put index_select lift_fresh lift_fresh_copy masked_select meshgrid moveaxis
    movedim mT narrow nonzero numpy_T pad permute reflection_pad1d reflection_pad2d repeat repeat_interleave
    replication_pad1d replication_pad2d reshape reshape_as roll scatter scatter_add select select_scatter slice
    slice_scatter split split_with_sizes squeeze stack swapaxes t take_along_dim tensor_split tile to_padded_tensor
    transpose tril triu unbind unflatten unfold unsafe_chunk unsafe_split unsqueeze view view_as vstack
"""
_NEW_TENSORS = """
    arange as_tensor bernoulli empty empty_like exponential eye fill full full_like linspace multinomial new_empty
    new_full new_ones new_zeros normal ones ones_like rand rand_like randint randn randn_like scalar_tensor tensor
    uniform zero zeros zeros_like
"""
_TYPES_AND_SIZES = """
    _assert_async _assert_scalar _assert_tensor_metadata _local_scalar_dense _to_copy Bool cpu cuda device dim Float
    FloatImplicit get_device has_torch_function Int IntImplicit is_autocast_cpu_enabled is_autocast_enabled
    is_contiguous is_floating_point is_grad_enabled is_nonzero is_scripting item numel ScalarImplicit set_grad_enabled
    size sym_constrain_range sym_constrain_range_for_size sym_numel sym_size to type_as
"""
_PYTHON = """
    __derive_index __getitem__ __range_length _set_item _unwrap_optional append clear dict extend find format get
    insert items keys len list pop reverse str update values warn
"""
_GROUPS = (_ARITHMETIC, _LOGIC, _REDUCTIONS, _ACTIVATIONS, _LAYERS, _LAYOUT, _NEW_TENSORS, _TYPES_AND_SIZES, _PYTHON)
_OPERATORS = frozenset(" ".join(_GROUPS).split())

_PICKLED = re.compile(
    r"""collections\.OrderedDict
    | torch\._utils\._rebuild_(tensor_v2|parameter)
    | torch\.(Size|device|[A-Za-z0-9]+Storage)
    | torch\.jit\._pickle\.(restore_type_tag|build_(int|double|bool|tensor)list)
    | __torch__\.(?!torch\.classes\.)[\w.]+  # a class of the file's own TorchScript code, which is checked too
    """,
    re.VERBOSE,
)


def is_arithmetic(operator: str) -> bool:
    """An operator that works in place, such as `add_`, counts as its plain form."""
    return operator in _OPERATORS or operator.removesuffix("_") in _OPERATORS


def check_classes(pickled: Iterable[str], name: str) -> None:
    for one in pickled:
        if not _PICKLED.fullmatch(one):
            raise not_allowed(one, name)


def not_allowed(what: str, name: str) -> ModelError:
    if re.search("quantize|qtensor|per_tensor_affine|per_channel_affine|prepack|mkldnn|xnnpack", what):
        problem = f"{name} was quantized or optimized for one kind of processor: it uses {quoted(what[:100])}."
        return ModelError(problem, "unknown-architecture", place=name, fix="Save the policy without that step.")
    return ModelError(
        f"{name} uses {quoted(what[:100])}, which is not among the tensors, modules and arithmetic that are known to "
        "be safe. So the file was not loaded.",
        "unsafe-file",
        place=name,
        fix="If you trust the file, load it in Python and give the module to mlagents_bridge.adapt.",
    )
