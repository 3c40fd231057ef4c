# For a policy with memory (LSTM or GRU). It must take its state as inputs, and return the new state as outputs.
# Everything is worked out from the policy. To set a key yourself, copy this file and uncomment it.
version: 1

# memory:                         # each input, and the output that feeds it at the next decision
#   h_in: h_out
#   c_in: c_out

# ML-Agents can carry memory over into the next episode. To prevent that, add an observation that is 1 at an
# episode's first decision and 0 afterwards. Here it comes after the 7 values that the policy reads:
# agent:
#   sensors: [[8]]
# episode_start: obs_0[7:8]
# inputs:
#   obs: obs_0[0:7]
#   episode_starts: {constant: 0}   # RecurrentPPO's own reset input, if the export has one

# actions:
#   continuous: {then: [{clip: [-1, 1]}]}     # without this line, actions are not clipped
