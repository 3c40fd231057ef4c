# A policy that chooses one of several actions: Discrete(n) in Gymnasium, one branch in Behavior Parameters.
# Sizes, inputs and outputs are taken from the policy. Copy this file to set any of the commented keys.
version: 1

actions:
  discrete:
    # from: logits          # the output that holds the scores or the choice, if several could
    # kind: logits          # or probabilities, q_values (DQN), quantiles (QR-DQN), indices (the choice itself)
  # sample: false           # true: draw actions as in training. false: always the best allowed one

# Action masks from Unity are always obeyed. A policy that takes the mask as an input needs it fed:
# inputs:
#   obs: obs_0
#   mask: action_masks
