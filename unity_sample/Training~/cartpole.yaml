target: any

agent:
  sensors: [[3]]  # position, angle, episode-start flag: CollectObservations in CartPoleAgent.cs
  branches: [2]   # push left, push right

inputs:
  # What FrameStackObservation did in train.py. The frames are kept in the model's memory.
  frames:
    from: obs_0[0:2]
    then:
      - history: {frames: 3, start: first}

episode_start: obs_0[2:3]

actions:
  discrete: {from: logits, kind: logits}
