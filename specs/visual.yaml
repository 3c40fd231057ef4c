# For a policy that sees a camera or a render texture. Everything is worked out from the policy.
#
# Unity gives an image as [channels, height, width], with values in 0..1 and the top row first. If the network
# shows that it needs values in 0..255, or the channels last, those steps are added for you. The report says what was
# found. To set a key yourself, copy this file and uncomment it.
version: 1

# agent:
#   sensors: [[3, 84, 84], [8]]   # obs_0 and obs_1, sorted by sensor name as ML-Agents sorts them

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
#   continuous: {then: [{clip: [-1, 1]}]}     # without this line, actions are not clipped
