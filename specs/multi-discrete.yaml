# For a policy that makes several choices at once. That is MultiDiscrete in Gymnasium, and several branches in Unity.
# The sizes, inputs and outputs are worked out from the policy. To set a key yourself, copy this file and uncomment it.
version: 1

actions:
  discrete:
    # from: [move, fire]    # one output for each branch, in Unity's order, or one output that holds them all
    # kind: logits          # or probabilities, q_values, quantiles, indices
    # flattened: false      # true if the policy picks one of all 3 x 2 combinations (flatten_branched=True)
  # sample: false           # true draws actions at random, as in training; false takes the best allowed ones

# If one output holds the scores of all branches, it does not show where each branch ends. Copy the branch sizes from
# Behavior Parameters. Otherwise, 5 scores are taken to be one branch of 5 actions.
# agent:
#   branches: [3, 2]
