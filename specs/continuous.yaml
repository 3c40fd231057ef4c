# A policy with continuous actions. All that this spec does is clip every action to -1..1.
#
# That is right for PPO and A2C in Stable-Baselines3 when the action space was Box(-1, 1): predict() clips the
# action after the network, so the exported file does not. Sizes, inputs and outputs are taken from the policy.
#
# For another policy, copy this file and change `then`:
#   PPO or A2C, Box(-2, 2)            then: [{clip: [-2, 2]}]
#   PPO or A2C, bounds per action     then: [{clip: [[-1, 0], [1, 5]]}]     all the lows, then all the highs
#   SAC, TD3 or DDPG, Box(-1, 1)      no change: the network ends in tanh
#   SAC, TD3 or DDPG, Box(-2, 2)      then: [{rescale: [-2, 2]}]            predict() stretches -1..1 to the bounds
#   nothing done after the network    then: []
version: 1

actions:
  continuous:
    then: [{clip: [-1, 1]}]
    # from: action          # the output that holds the action, if several could
    # log_std: log_std      # its spread; needed only with `sample: true`
  # sample: false           # true: draw actions as in training. false: always the mean

# If training used VecNormalize, the policy needs the same statistics in Unity:
# inputs:
#   obs: {from: obs_0, then: [{normalize: {file: vecnormalize.pkl}}]}
