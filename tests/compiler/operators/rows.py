"""One row for each form of each operator: the shape of x, nodes that make y, and the opset if it matters.

`tests.models.with_literals` explains W, P, I and F. Comparisons add W first, so that no value sits on a threshold.
"""

V, M, IMAGE = (1, 6), (1, 4, 6), (1, 4, 7, 6)
UNARY = (
    "Neg Abs Sign Floor Ceil Round Exp Sin Cos Atan Sinh Cosh Asinh Erf Relu Tanh Sigmoid Softplus Softsign Mish "
    "HardSwish HardSigmoid Elu Selu Celu LeakyRelu ThresholdedRelu Shrink Identity Softmax LogSoftmax Hardmax"
)
REDUCTIONS = "Sum Mean Max Min Prod L1 L2 SumSquare LogSumExp"
WHOLE = "s = Mul(x, f(4))  a = Add(s, W(6))  n = Cast<to=7>(a)"
INDEX = "a = Add(x, W(6))  n = ArgMax<axis=1>(a)"
STEPS = "s = Reshape(x, I(4,1,6))"
HEADS = "q = Reshape(x, I(1,2,4,3))"
BYTES = "z = Cast<to=2>(i(128))  q = QuantizeLinear(x, f(0.037), z)"
LENGTH = "v = MatMul(x, W(6))  c = Greater(v, W(4))  k = Cast<to=6>(c)  l = ReduceSum<keepdims=0>(k, I(1))"
MASKED = "c = Greater(x, W(6))  z = NonZero(c)  n = Transpose(z)  g = GatherND(x, n)"

ROWS = [
    *((V, f"a = Add(x, W(6))  y = {op}(a)") for op in UNARY.split()),
    *((V, f"a = Abs(x)  b = Add(a, f(1.5))  y = {op}(b)") for op in ("Log", "Sqrt", "Reciprocal", "Acosh")),
    *((V, f"a = Sin(x)  b = Mul(a, f(0.8))  y = {op}(b)") for op in ("Tan", "Asin", "Acos", "Atanh")),
    *((M, f"a = {op}(x, W(6))  b = {op}(W(4,1), a)  c = Tanh(x)  y = {op}(b, c)") for op in ("Add", "Sub", "Mul")),
    *((M, f"a = Tanh(x)  y = {op}(x, a, W(4,6))") for op in ("Sum", "Mean", "Min", "Max")),
    (M, "a = Exp(x)  b = Div(x, P(6))  c = Div(P(4,1), a)  y = Div(b, c)"),
    (M, "a = Transpose<perm=[0,2,1]>(x)  b = Unsqueeze(a, I(3))  c = Unsqueeze(a, I(2))  y = Sub(b, c)"),
    *((V, f"a = Exp(x)  y = Pow(a, f({n}))") for n in (2, 3, 0.5, -1, -0.5, 1.7, 0)),
    (V, "a = Pow(P(6), x)  b = Sigmoid(x)  y = Pow(b, a)"),
    (V, "y = Gelu(x)", 20),
    (V, 'y = Gelu<approximate="tanh">(x)', 20),
    (V, "y = Swish<alpha=0.7>(x)", 24),
    (V, "y = LeakyRelu<alpha=1.5>(x)"),
    (V, "y = Celu<alpha=2.0>(x)"),
    (V, "a = Mul(x, f(100))  y = Softplus(a)"),
    (IMAGE, "y = PRelu(x, W(4,1,1))"),
    (M, "y = Softmax<axis=1>(x)"),
    (M, "a = Softmax(x)  b = LogSoftmax(x)  y = Add(a, b)", 11),
    (V, "y = Clip(x, f(-0.5), f(0.7))"),
    (V, "y = Clip(x, , f(0.7))"),
    (V, "y = Clip<min=-0.2>(x)", 9),
    (V, "y = Mod<fmod=1>(x, P(6))"),
    (V, f"{WHOLE}  y = Mod(n, I(3,-3,2,5,-2,7))"),
    (V, f"{WHOLE}  m = Mul(n, i(41))  d = Div(m, I(41,3,-2,7,1,-41))  y = Identity(d)"),
    (V, f"{WHOLE}  y = Cast<to=2>(n)"),
    (V, "r = Relu(x)  b = Cast<to=9>(r)  y = CastLike(b, x)"),
    *((V, f"y = {op}(x, W(6))") for op in ("Greater", "Less", "GreaterOrEqual", "LessOrEqual")),
    (V, f"{WHOLE}  y = Equal(n, i(0))"),
    *((V, f"a = Less(x, W(6))  b = Greater(x, W(6))  c = Not(b)  y = {op}(a, c)") for op in ("And", "Or", "Xor")),
    (M, "c = Greater(x, W(6))  a = Where(c, x, f(-inf))  b = Where(c, f(0), f(-inf))  s = Max(a, b)  y = Exp(s)"),
    (M, "m = ReduceMax(x, I(2))  c = Greater(m, W(1))  a = Tanh(x)  y = Where(c, a, x)"),
    (V, "c = Greater(x, W(6))  a = Where(c, x, f(-inf))  y = IsInf(a)"),
    (V, "a = Add(x, W(6))  l = Log(a)  n = IsNaN(l)  y = Where(n, f(3), x)"),
    (M, "c = Greater(x, f(1.1))  a = Where(c, x, f(-inf))  s = Softmax(a)  n = IsNaN(s)  y = Where(n, f(0), s)"),
    (V, "y = Gemm<alpha=0.5, beta=2.0>(x, W(6,3), W(1,3))"),
    (V, "y = Gemm<transA=1, transB=1>(x, W(3,1))"),
    (M, "a = MatMul(x, W(6,3))  y = MatMul(W(2,4), a)"),
    (M, "t = Transpose<perm=[0,2,1]>(x)  a = MatMul(x, t)  b = MatMul(a, W(4))  y = MatMul(b, x)"),
    (M, "y = MatMul(x, W(3,6,2))"),
    (M, 'y = Einsum<equation="bid,bjd,jk->bki">(x, x, W(4,2))'),
    (M, 's = Slice(x, I(0), I(4), I(2))  y = Einsum<equation="...ii">(s)'),
    *((IMAGE, f"y = Reduce{op}<keepdims=0>(x, I(1,-1))") for op in REDUCTIONS.replace("Prod ", "").split()),
    *((M, f"y = Reduce{op}<axes=[1]>(x)", 11) for op in REDUCTIONS.split()),
    (M, "a = Exp(x)  y = ReduceLogSum(a)"),
    (M, "a = Add(x, W(4,6))  b = ArgMax<axis=1>(a)  c = ArgMin<axis=2, select_last_index=1>(a)  y = Add(b, c)"),
    (M, "a = Add(x, W(4,6))  v, n = TopK(a, I(1))  m = Cast<to=1>(n)  y = Add(v, m)"),
    (M, "a = Add(x, W(4,6))  v, n = TopK<axis=1, largest=0>(a, I(3))  y = ScatterElements<axis=1>(x, n, v)"),
    (M, "a = CumSum(x, i(1))  y = CumSum<exclusive=1, reverse=1>(a, i(2))"),
    (M, "y = LayerNormalization<axis=1>(x, W(4,6), W(4,6))"),
    (M, "y = RMSNormalization(x, W(6))", 23),
    (IMAGE, "y = InstanceNormalization(x, W(4), W(4))"),
    (IMAGE, "y = GroupNormalization<num_groups=2>(x, W(4), W(4))", 21),
    (IMAGE, "y = BatchNormalization(x, W(4), W(4), W(4), P(4))"),
    (IMAGE, "y = MeanVarianceNormalization(x)"),
    (M, "a = Add(x, W(4,6))  b = LpNormalization<axis=1, p=1>(a)  y = LpNormalization(b)"),
    (IMAGE, "y = LRN<size=3, alpha=0.5>(x)"),
    (IMAGE, "y = Conv<pads=[1,0,2,1], strides=[2,3]>(x, W(3,4,3,2), W(3))"),
    (IMAGE, "y = Conv<group=2, dilations=[2,1]>(x, W(6,2,2,3))"),
    (IMAGE, 'a = Mul(x, f(2))  b = Add(a, f(-1))  y = Conv<auto_pad="SAME_UPPER", strides=[2,2]>(b, W(2,4,3,3))'),
    (IMAGE, "y = Conv<pads=[1,1,1,1], strides=[4,4]>(x, W(2,4,3,7))"),
    (IMAGE, "p = Pad(x, I(0,0,1,0,0,0,0,2))  y = Conv(p, W(2,4,3,3))"),
    (V, "c = Reshape(x, I(1,1,6,1))  y = Conv<pads=[1,0,1,0], strides=[2,1]>(c, W(2,1,3,1))"),
    (M, "y = Conv<pads=[1,1], strides=[2]>(x, W(3,4,3), W(3))"),
    (IMAGE, "u = Unsqueeze(x, I(1))  y = Conv<pads=[1,0,0,0,0,0]>(u, W(2,1,2,3,3))"),
    (IMAGE, "y = ConvTranspose<strides=[2,2], pads=[1,1,1,1], output_padding=[1,1], group=2>(x, W(4,1,3,3), W(2))"),
    (IMAGE, "y = MaxPool<kernel_shape=[3,3], strides=[2,2], pads=[1,1,1,1], ceil_mode=1>(x)"),
    (IMAGE, "y = MaxPool<kernel_shape=[3,2], pads=[1,0,0,1], dilations=[2,1]>(x)"),
    (IMAGE, "y = AveragePool<kernel_shape=[3,3], pads=[1,1,1,1], count_include_pad=1>(x)"),
    (IMAGE, "y = AveragePool<kernel_shape=[2,3], strides=[2,2], pads=[0,1,0,1], ceil_mode=1>(x)"),
    (IMAGE, "y = LpPool<kernel_shape=[2,2]>(x)"),
    *((IMAGE, f"y = Global{op}Pool(x)") for op in ("Average", "Max", "Lp")),
    (IMAGE, "y = Resize(x, , F(1,1,2,0.5))"),
    (IMAGE, 'y = Resize<mode="linear">(x, , , I(1,4,5,9))'),
    (IMAGE, 'y = Resize<mode="cubic", coordinate_transformation_mode="align_corners">(x, , , I(1,4,9,4))'),
    (IMAGE, 'y = Resize<mode="linear", antialias=1>(x, , , I(1,4,3,3))'),
    (IMAGE, "y = Resize(x, F(1,1,2,2))", 10),
    (IMAGE, "y = Resize(x, F(1,1,1.5,0.6))", 10),
    (IMAGE, 'y = Upsample<mode="linear">(x, F(1,1,2,2))', 9),
    (M, f"{STEPS}  y, h = RNN<hidden_size=3>(s, W(1,3,6), W(1,3,3), W(1,6))"),
    (M, f'{STEPS}  y, h = GRU<hidden_size=2, direction="reverse">(s, W(1,6,6), W(1,6,2), W(1,12), , W(1,1,2))'),
    (M, f"{STEPS}  a, y = GRU<hidden_size=2, linear_before_reset=1>(s, W(1,6,6), W(1,6,2), W(1,12))"),
    (M, f'{STEPS}  y, h, c = LSTM<hidden_size=2, direction="bidirectional">(s, W(2,8,6), W(2,8,2), W(2,16))'),
    (M, f"{STEPS}  a, h, y = LSTM<hidden_size=2, clip=0.8>(s, W(1,8,6), W(1,8,2), , , , W(1,1,2), W(1,6))"),
    (M, f"{HEADS}  y = Attention<is_causal=1>(q, q, q)", 23),
    (M, "s = Slice(x, I(0), I(4), I(2))  m = Greater(s, f(-9))  "
        "y = Attention<q_num_heads=2, kv_num_heads=2>(x, x, x, m)", 23),
    (M, f"{HEADS}  k = Concat<axis=3>(q, q)  y = RotaryEmbedding(k, W(1,4,3), W(1,4,3))", 23),
    (M, "a = Flatten<axis=2>(x)  b = Transpose(a)  c = Reshape(b, I(0,2,-1))  d = Unsqueeze(c, I(0))  y = Squeeze(d)"),
    (M, "s = Shape(x)  n = Size(x)  m = Cast<to=1>(n)  k = ConstantOfShape(s)  a = Add(k, m)  "
        "y = Concat<axis=1>(a, x)"),
    (V, "k = Constant<value_floats=[1.0, 2.0]>()  u = Unsqueeze(x, I(2))  e = Expand(u, I(2,1,1,2))  y = Mul(e, k)"),
    (V, "r = Range(i(5), i(0), i(-2))  y = Gather<axis=1>(x, r)"),
    (M, "m = Squeeze(x, I(0))  e = EyeLike<k=1>(m)  y = Mul(m, e)"),
    (M, "y = Slice(x, I(-1,1), I(-100,100), I(1,2), I(-2,3))"),
    (M, "a, b = Split<axis=2>(x, I(1,5))  c, d = Split<axis=2, num_outputs=2>(b)  y = Concat<axis=2>(d, a, c)"),
    (M, "y = Tile(x, I(1,2,3))"),
    *((M, f'y = Pad<mode="{mode}">(x, I(0,1,2,0,2,1))', 19) for mode in ("reflect", "edge", "wrap")),
    (M, "p = Pad(x, I(0,1,-2,0,0,1), f(1.5))  y = Sigmoid(p)"),
    (M, "y = Trilu<upper=0>(x, i(1))"),
    (IMAGE, "a = DepthToSpace<blocksize=2>(x)  b = Tanh(a)  y = SpaceToDepth<blocksize=2>(b)"),
    (V, f"{INDEX}  y = Gather(W(6,3), n)"),
    (V, f"{INDEX}  m = Sub(n, i(6))  t = Tanh(x)  y = Gather<axis=1>(t, m)"),
    (V, f"{INDEX}  t = Tanh(x)  y = GatherElements<axis=1>(t, n)"),
    (V, "n = Reshape(I(4,-1,0), I(1,3))  y = GatherElements<axis=1>(x, n)"),
    (V, f"{INDEX}  y = GatherND<batch_dims=1>(x, n)"),
    (M, "n = Reshape(I(0,3,0,-2), I(2,2))  y = GatherND(x, n)"),
    (M, 'n = Reshape(I(0,3,0,3), I(2,2))  u = GatherND(x, n)  y = ScatterND<reduction="mul">(x, n, u)'),
    (V, "n = Reshape(I(4,0), I(1,2))  y = Scatter<axis=1>(x, n, W(1,2))", 9),
    (V, f"{INDEX}  y = OneHot(n, i(6), F(-1,2))"),
    (V, "c = Cast<to=9>(I(1,0,1,1))  y = Compress<axis=1>(x, c)"),
    (V, "y = Dropout(x)"),
    (V, "w = Cast<to=3>(I(-90,3,127,0,-5,40))  k = DequantizeLinear(w, f(0.01))  y = Mul(x, k)"),
    (V, f"{BYTES}  y = DequantizeLinear(q, f(0.037), z)"),
    (V, "q, s, z = DynamicQuantizeLinear(x)  w = Cast<to=2>(I(9,3,127,0,5,40))  m = Reshape(w, I(6,1))  "
        "n = MatMulInteger(q, m, z)  c = Cast<to=1>(n)  t = Mul(c, s)  y = Mul(t, f(0.01))"),
    (V, f"{BYTES}  p = Reshape(q, I(1,1,2,3))  w = Cast<to=2>(I(1,2,3,4))  k = Reshape(w, I(1,1,2,2))  "
        "y = ConvInteger(p, k, z)"),
    (V, "m = ReduceSum<keepdims=0>(x)  c = Greater(m, f(0.123))  y = If(c) "
        "<then_branch = yes () => (float[1,6] a) { a = Tanh(x) }, "
        "else_branch = no () => (float[1,6] b) { b = Neg(x) }>"),
    (V, "go = Cast<to=9>(i(1))  l, y = Loop(i(3), go, x) "
        "<body = trip (int64 n, bool c, float[1,6] h) => (bool d, float[1,6] g, float[1,6] o) { d = Identity(c)  "
        "p = MatMul(h, W(6,6))  g = Tanh(p)  o = Neg(g) }>"),
    (M, "l, y = Scan(W(1,6), x) <num_scan_inputs=1, scan_input_axes=[1], scan_input_directions=[1], "
        "body = step (float[1,6] h, float[1,6] e) => (float[1,6] g, float[1,6] o) { g = Add(h, e)  "
        "o = Tanh(g) }>"),
    (M, "s = SplitToSequence<axis=1, keepdims=0>(x)  n = SequenceLength(s)  m = Sub(n, i(2))  "
        "a = SequenceAt(s, m)  e = SequenceEmpty()  t = SequenceInsert(e, a)  "
        "y = ConcatFromSequence<axis=0>(t)"),
    (V, "a = Tanh(x)  s = SequenceConstruct(x, a)  y = ConcatFromSequence<axis=1, new_axis=1>(s)"),
    (V, "m = ReduceSum<keepdims=0>(x)  go = Less(m, f(1))  y = Loop(i(5), go, x) <body = trip "
        "(int64 n, bool c, float[1,6] h) => (bool d, float[1,6] g) "
        "{ g = Add(h, f(0.21))  s = ReduceSum<keepdims=0>(g)  d = Less(s, f(1)) }>"),
    (V, "k, y = Loop(i(1e18), , i(0), x) <body = trip (int64 n, bool c, int64 j, float[1,6] h) => (bool d, int64 l, "
        "float[1,6] g) { l = Add(j, i(1))  g = Add(h, f(0.21))  s = ReduceSum<keepdims=0>(g)  "
        "a = Less(s, f(3))  b = Less(l, i(4))  d = And(a, b) }>"),
    (V, "a = Exp(x)  b = Log1p(a)  y = Expm1(b)", 29),
    (V, "t = Tanh(x)  y = SwiGLU(x, t)", 28),
    (V, "t = Tanh(x)  y = GeGLU(x, t)", 29),
    (M, "t = Tanh(x)  y = CumProd<reverse=1, exclusive=1>(t, i(1))", 26),
    *((V, f"{WHOLE}  m = BitwiseNot(n)  y = Bitwise{op}(m, I(1,6,-3,0,12,5))", 18) for op in ("And", "Or", "Xor")),
    (V, f"{WHOLE}  m = Gather<axis=1>(n, I(5,0,1,2,3,4))  y = BitwiseAnd(n, m)", 18),
    (V, f"{WHOLE}  b = Cast<to=2>(n)  k = Cast<to=2>(I(0,1,2,3,4,7))  "
        'l = BitShift<direction="LEFT">(b, k)  y = BitShift<direction="RIGHT">(l, k)'),
    (V, "a = Add(x, W(6))  l = Log(a)  e = Equal(l, l)  y = Where(e, x, f(3))"),
    (M, "c = Greater(x, f(1.1))  m = Where(c, f(0), f(-3.4028235e38))  a = Add(x, m)  s = Softmax(a)  "
        "n = IsNaN(s)  y = Where(n, f(0), s)"),
    (V, "c = Greater(x, W(6))  a = Where(c, f(-3.4028235e38), f(-inf))  y = Greater(a, f(-inf))"),
    (M, "s = Slice(x, I(0), I(4), I(2))  t = Tanh(s)  y = Det(t)"),
    (M, "u = Unsqueeze(x, I(3))  y = DFT<axis=2, onesided=1>(u)"),
    (M, "u = Reshape(x, I(1,4,3,2))  y = DFT<inverse=1>(u, i(5), i(1))", 20),
    (IMAGE, "y = CenterCropPad<axes=[2,3]>(x, I(4,9))", 18),
    (IMAGE, "y = ImageScaler<scale=2.0, bias=[1.0,2.0,3.0,4.0]>(x)", 9),
    (IMAGE, "y = GridSample(x, W(1,3,5,2))"),
    (IMAGE, 'y = GridSample<mode="nearest", padding_mode="border", align_corners=1>(x, W(1,3,5,2))'),
    (IMAGE, "m = ReduceMean(x, I(1,2))  a = Add(m, W(6))  t = Reshape(a, I(1,2,3))  g = AffineGrid(t, I(1,4,3,4))  "
            'y = GridSample<padding_mode="reflection">(x, g)', 20),
    (M, "s = Reshape(x, I(4,2,3))  y = ReverseSequence(s, I(3,1))"),
    (V, f'{INDEX}  m = Concat<axis=1>(n, n)  k = Mul(m, I(0,1))  y = ScatterND<reduction="add">(x, k, W(1))'),
    (M, f"{STEPS}  {LENGTH}  "
        'y, h = GRU<hidden_size=2, direction="bidirectional">(s, W(2,6,6), W(2,6,2), W(2,12), l, W(2,1,2))'),
    (M, f"{STEPS}  {LENGTH}  a, y = LSTM<hidden_size=2>(s, W(1,8,6), W(1,8,2), , l, W(1,1,2))"),
    (V, f"{BYTES}  w = Cast<to=2>(I(129,125,140,128,5,200))  m = Reshape(w, I(6,1))  "
        "y = QLinearMatMul(q, f(0.037), z, m, f(0.0113), z, f(0.31), z)"),
    (V, f"{BYTES}  p = Reshape(q, I(1,1,2,3))  w = Cast<to=2>(I(100,150,3,129))  k = Reshape(w, I(1,1,2,2))  "
        "b = Cast<to=6>(I(700))  y = QLinearConv(p, f(0.037), z, k, f(0.0113), z, f(0.31), z, b)"),
    (V, f"{MASKED}  t = Tanh(g)  y = ScatterND(x, n, t)"),
]  # fmt: skip

# These are tested by their distributions, in test_sampling.py.
RANDOM = {"RandomNormal", "RandomNormalLike", "RandomUniform", "RandomUniformLike", "Multinomial", "Bernoulli"}
