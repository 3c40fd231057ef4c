"""Which findings the report lists as baked in or as assumed, and which a recording settles."""

from ..codes import CODES

# The report lists the notes with these codes in its first lines.
BAKED_IN = {
    "robot",
    "chain",
    "wrappers",
    "normalized",
    "observations-clipped",
    "pixels",
    "frames",
    "kept-state",
    "action-bounds",
    "switches",
    "gym-wrapper",
    "inferred-masks",
    "inferred-reset-flag",
}
ASSUMED = {
    *(code for group in CODES.values() for code in group if code.startswith("assumed")),
    "not-in-graph",
    "not-normalized",
    "environment",
    "observations-in-range",
    "inferred-image",
    "inferred-spread",
    "greedy-chosen",
    "noise-after-squash",
    "scores-may-not-be-logits",
    "state-not-carried",
    "buffer-layout",
    "supplied-term",
    "robot-not-applied",
    "image-order",
    "unread-scripts",
    "incomplete",
    "agent-incomplete",
}

# Doubts about what training did. If the model repeats a recording, they were unfounded, and the report leaves them out.
SETTLED_BY_A_RECORDING = {
    "not-in-graph",
    "not-normalized",
    "doubtful-statistics",
    "doubtful-chain",
    "environment",
    "assumed",
    "assumed-width",
    "assumed-joint-order",
    "doubtful-robot",
    "assumed-continuous",
    "assumed-branches",
    "assumed-branch-order",
    "assumed-halves",
    "reorder-repeats",
    "critic-as-action",
    "clip-changes-actions",
    "narrower-clip",
    "missing-bounds",
    "pixels-unscaled",
    "maybe-image",
    "repeated-step",
    "unknown-wrapper",
    "state-not-carried",
}
