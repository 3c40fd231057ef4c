# For a policy with both continuous actions and discrete branches, such as steering plus a fire button.
# The continuous actions reach Unity as the network gives them, unless you set `then`.
# The sizes, inputs and outputs are worked out from the policy. To set a key yourself, copy this file and uncomment it.
version: 1

actions:
  continuous:
    # from: mu                  # the output that holds the action or its mean
    # log_std: log_std          # the output that holds the log of its standard deviation, for `sample: true`
    # then: [{clip: [-1, 1]}]   # what your Python code did to the action after the network
  discrete:
    # from: [move, fire]        # one output for each branch, in Unity's order
    # kind: logits              # or probabilities, q_values, quantiles, indices
  # sample: false               # true draws both kinds of action at random, as in training

# Copy these sizes from Behavior Parameters, and the policy will be checked against them:
# agent:
#   continuous: 2
#   branches: [3, 2]
