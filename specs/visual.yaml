# A policy that sees a camera or a render texture. Unedited, this spec leaves everything to be read from the policy.
#
# Unity gives an image as [channels, height, width], with values in 0..1 and the top row first. Where the graph
# shows that it wants 0..255, or the channels last, those steps are added for you. Read the report to see what
# was found, and copy this file to set what the graph cannot show.
version: 1

# agent:
#   sensors: [[3, 84, 84], [8]]   # obs_0 and obs_1, in ML-Agents' order: sorted by sensor name

# inputs:
#   state: obs_1
#   pixels:
#     from: obs_0
#     then:                       # keep the steps that your training code had
#       - {scale: 255}            # trained on bytes, 0..255
#       - flip_vertical           # trained with the bottom row first
#       - {history: 4}            # trained on 4 stacked frames, and Unity's sensor does not stack
#       - channels_last           # trained on [height, width, channels]

# actions:
#   continuous: {then: [{clip: [-1, 1]}]}     # as continuous.yaml does; without it, actions are not clipped
