# A policy with both continuous actions and discrete branches, such as steering plus a fire button.
# The continuous actions reach Unity as the network gives them, unless you set `then`.
# Sizes, inputs and outputs are taken from the policy. Copy this file to set any of the commented keys.
version: 1

actions:
  continuous:
    # from: mu                  # the output that holds the mean, or the action
    # log_std: log_std          # its spread; needed only with `sample: true`
    # then: [{clip: [-1, 1]}]   # what your Python code did to the action after the network
  discrete:
    # from: [move, fire]        # one output for each branch, in Unity's order
    # kind: logits              # or probabilities, q_values, quantiles, indices
  # sample: false               # true: draw both kinds of action as in training

# Set these as in Behavior Parameters, to have the policy checked against them:
# agent:
#   continuous: 2
#   branches: [3, 2]
