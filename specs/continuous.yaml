# For a policy with continuous actions. This spec only clips every action to -1..1. The sizes, inputs and outputs are
# worked out from the policy.
#
# The clip is right for PPO and A2C in Stable-Baselines3, if the action space was Box(-1, 1). There, predict() clips
# the action after the network, so the exported file lacks that step. It is wrong for most Isaac Lab policies.
#
# For another policy, copy this file and change `then`:
#   PPO or A2C, Box(-2, 2)            then: [{clip: [-2, 2]}]
#   PPO or A2C, bounds per action     then: [{clip: [[-1, 0], [1, 5]]}]     lower bounds first, then upper bounds
#   SAC, TD3 or DDPG, Box(-1, 1)      no change, because the network ends in tanh
#   SAC, TD3 or DDPG, Box(-2, 2)      then: [{rescale: [-2, 2]}]            predict() stretches -1..1 to the bounds
#   nothing done after the network    then: []
version: 1

actions:
  continuous:
    then: [{clip: [-1, 1]}]
    # from: action          # the output that holds the action
    # log_std: log_std      # the output that holds the log of its standard deviation, for `sample: true`
  # sample: false           # true draws actions at random, as in training; false always takes the mean

# If training used VecNormalize, the policy needs the same statistics in Unity:
# inputs:
#   obs: {from: obs_0, then: [{normalize: {file: vecnormalize.pkl}}]}
