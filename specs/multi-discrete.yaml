# A policy that makes several choices at once: MultiDiscrete in Gymnasium, several branches in Behavior Parameters.
# Sizes, inputs and outputs are taken from the policy. Copy this file to set any of the commented keys.
version: 1

actions:
  discrete:
    # from: [move, fire]    # one output for each branch, in Unity's order; or one output with all side by side
    # kind: logits          # or probabilities, q_values, quantiles, indices
    # flattened: false      # true: the policy picks one of all 3 x 2 joint actions (flatten_branched=True)
  # sample: false           # true: draw actions as in training. false: always the best allowed ones

# One row of 5 scores does not show where a branch ends. If the policy has only that, set the branch sizes
# as they are in Behavior Parameters, or it is taken as one branch of 5:
# agent:
#   branches: [3, 2]
