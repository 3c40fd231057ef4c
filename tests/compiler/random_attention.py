"""Random graphs of tokens: attention, LayerNorm and GELU, and the moves between them that become Transposes."""

from tests.compiler.random_images import activation, chained, convolution, gelu, turn


def tokens(b, x):
    """x as [1, count, width]."""
    shape = b.shape(x)
    if len(shape) == 4:  # the pixels of an image, as in a vision transformer
        return b.add("Transpose", b.reshaped(x, [1, shape[1], b.values[x].size // shape[1]]), perm=[0, 2, 1])
    return x


def image(b, x):
    if len(shape := b.shape(x)) == 4:
        return x
    height = b.random.choice([n for n in range(1, shape[1] + 1) if shape[1] % n == 0])
    return b.reshaped(b.add("Transpose", x, perm=[0, 2, 1]), [1, shape[2], height, shape[1] // height])


def linear(b, x, width=None):
    x, width = tokens(b, x), width or b.random.choice([1, 2, 4, 6, 8])
    inputs = b.shape(x)[-1]
    return b.add("Add", b.add("MatMul", x, b.weight(inputs, width, scale=inputs**-0.5)), b.weight(width))


def attention(b, x):
    x, heads, size = tokens(b, x), b.random.randint(1, 4), b.random.choice([1, 2, 3, 4, 8])
    count = b.shape(x)[1]
    if b.random.random() < 0.5:  # one layer makes the queries, the keys and the values
        fused = b.reshaped(linear(b, x, 3 * heads * size), [1, count, 3, heads, size])
        parts = [b.add("Gather", fused, b.constant(i), axis=2) for i in range(3)]
    else:
        parts = [b.reshaped(linear(b, x, heads * size), [1, count, heads, size]) for _ in range(3)]
    orders = [0, 2, 1, 3], [0, 2, 3, 1], [0, 2, 1, 3]
    q, k, v = (b.add("Transpose", part, perm=order) for part, order in zip(parts, orders, strict=True))
    scores = b.add("Mul", b.add("MatMul", q, k), b.weight(scale=0.3))
    if b.random.random() < 0.5:  # a mask for each key
        scores = b.add("Add", scores, b.reshaped(linear(b, x, 1), [1, 1, 1, count]))
    mixed = b.add("Transpose", b.add("MatMul", b.add("Softmax", scores), v), perm=[0, 2, 1, 3])
    return b.reshaped(mixed, [1, count, heads * size])


def layer_norm(b, x):
    x = linear(b, x) if b.random.random() < 0.7 else tokens(b, x)
    width = b.shape(x)[-1]
    return b.add("LayerNormalization", x, b.weight(width), b.weight(width), epsilon=0.01)


def feed_forward(b, x):
    return linear(b, gelu(b, b.random.choice([linear, layer_norm])(b, x)))


def residual(b, x):
    return b.add("Add", x, b.random.choice([y for y in b.floats if b.shape(y) == b.shape(x)]))


def shuffle(b, x):
    """Any order of the axes, of a part of x."""
    if len(b.shape(x)) == 3:
        x = b.reshaped(x, [*b.shape(x)[:2], *b.random.sample([1, b.shape(x)[2]], 2)])
    axis = b.random.randint(1, 3)
    start = b.random.randrange(b.shape(x)[axis]) // 2
    return turn(b, b.add("Slice", x, *(b.constant([n]) for n in (start, 99, axis, b.random.choice([1, 1, 2])))))


def repeat(b, x):
    counts = [1, *(b.random.choice([1, 1, 2, 3, 18]) for _ in b.shape(x)[1:])]
    return b.add("Tile", x, b.constant(counts))


def convolved(b, x):
    return convolution(b, image(b, x))


MOVES = [attention, attention, attention, layer_norm, feed_forward, linear, residual, activation]
MOVES += [shuffle, shuffle, repeat, convolved, convolved]


def random_attention_graph(seed):
    return chained(seed, MOVES, most=7)
