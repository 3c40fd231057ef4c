# A robot policy whose trainer keeps its settings only in a script, as legged_gym and MuJoCo Playground do.
# Copy this file, remove the # before each key, and put in the numbers from your training code. Then run:
#   mla-adapt policy.onnx Robot.onnx --robot robot.xml --spec my_robot.yaml
# If the trainer saved a deploy.yaml or an env.yaml, write only the keys that the tool asks for.
version: 1

robot:
  # rate: 50                      # decisions a second: 1 / (time step * decimation)
  # joints: [hip, knee]           # the policy's order, which the lists below follow; by default the robot file's
  # pose: [0.1, -0.5]             # each joint's default position in radians, or the name of a keyframe
  # stiffness: 35                 # one number, or one for each joint; by default the robot file's
  # damping: 0.5
  # action_scale: 0.25            # target = pose + action_scale * action
  # observe:                      # the policy's input, in order; each term may have scale, clip and history
  #   - linear_velocity
  #   - angular_velocity: {scale: 0.25}
  #   - gravity                   # its direction, as a unit vector
  #   - command                   # forward, left, and turning rate
  #   - joint_positions           # less the pose
  #   - joint_velocities: {scale: 0.05}
  #   - previous_action           # the network's own output at the last decision
  #   - clock: {period: 0.8}      # the sine and the cosine of the gait's phase
  #   - height_scan: {size: 187}  # any other name is a slot in the sensor, which your own code fills
