# A policy with memory (LSTM or GRU), whose state goes in as inputs and comes back as outputs.
# Unedited, this spec leaves everything to be read from the policy, the pairing of those inputs and outputs included.
# Copy this file to set any of the commented keys.
version: 1

# memory:                         # input: the output that feeds it at the next decision
#   h_in: h_out
#   c_in: c_out

# ML-Agents can carry memory over into the next episode. To prevent that, add an observation that is 1 at an
# episode's first decision and 0 afterwards. Here it follows the policy's own 7 values:
# agent:
#   sensors: [[8]]
# episode_start: obs_0[7:8]
# inputs:
#   obs: obs_0[0:7]
#   episode_starts: {constant: 0}   # RecurrentPPO's own reset input, if the export has one

# actions:
#   continuous: {then: [{clip: [-1, 1]}]}     # as continuous.yaml does; without it, actions are not clipped
