# For a policy that chooses one of several actions. That is Discrete(n) in Gymnasium, and one branch in Unity.
# The sizes, inputs and outputs are worked out from the policy. To set a key yourself, copy this file and uncomment it.
version: 1

actions:
  discrete:
    # from: logits          # the output that holds the scores or the chosen action
    # kind: logits          # or probabilities, q_values (DQN), quantiles (QR-DQN), indices (the chosen action)
  # sample: false           # true draws actions at random, as in training; false takes the best allowed one

# The model always obeys Unity's action masks. If the policy also takes the mask as an input, connect it like this:
# inputs:
#   obs: obs_0
#   mask: action_masks
