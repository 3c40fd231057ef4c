"""An MJCF robot in PhysX, with the numbers that Unity would hold. It stands in for RobotRig and ArticulationBody.

Nothing here converts a velocity or chooses a sign. The robot's geometry is mirrored into Unity's axes, each joint's
direction is found by turning it, and all motion is what PhysX then computes.
"""

import mujoco
import numpy as np
import sapien.core as sapien
from transforms3d.axangles import axangle2mat, mat2axangle
from transforms3d.quaternions import mat2quat, quat2mat

RIGHT, UP, FORWARD = np.eye(3)  # as Unity's Vector3 names them
MIRROR = np.column_stack([FORWARD, -RIGHT, UP])  # where a robot file's x, y and z point
GRAVITY = -9.81 * UP
ENGINE = sapien.Engine()


def mirrored(position, quaternion):
    return sapien.Pose(MIRROR @ position, mat2quat(MIRROR @ quat2mat(quaternion) @ MIRROR.T))


def x_along(direction):
    """A rotation that takes x to `direction`. PhysX has joints, capsules and the ground's normal along x."""
    side = np.cross(direction, np.eye(3)[np.argmin(np.abs(direction))])
    side /= np.linalg.norm(side)
    return mat2quat(np.column_stack([direction, side, np.cross(direction, side)]))


def turning_axis(axis):
    """The axis about which the mirrored link turns by a positive angle, when the file's joint does."""
    found, angle = mat2axangle(MIRROR @ axangle2mat(axis, 0.5) @ MIRROR.T)
    return found * np.sign(angle)


def default_scene(timestep, physics, gravity):
    """Unity's default physics settings and material. PhysX takes iterations for each body, and SAPIEN for the scene."""
    config = sapien.SceneConfig()
    config.gravity, config.enable_pcm, config.enable_friction_every_iteration = gravity, True, False
    config.default_static_friction = config.default_dynamic_friction = 0.6
    config.default_restitution = 0
    config.solver_iterations = physics["SolverIterations"]
    config.solver_velocity_iterations = physics["SolverVelocityIterations"]
    scene = ENGINE.create_scene(config)
    scene.set_timestep(timestep)
    return scene


class PhysxRig:
    """`reversed_joints` have their anchors the other way round, as a rig that was built by hand may."""

    def __init__(self, path, timestep, physics, reversed_joints=(), gravity=GRAVITY):
        self.file, self.gravity = mujoco.MjModel.from_xml_path(str(path)), gravity
        self.scene = default_scene(timestep, physics, gravity)
        self._builder, self._built, self._balls = self.scene.create_articulation_builder(), {}, []
        self.bodies = [self._add_link(self.file.body(at), reversed_joints) for at in range(1, self.file.nbody)]
        self.articulation = self._builder.build(fix_root_link=False)
        links = {link.name: link for link in self.articulation.get_links()}
        self.links = [links[body["name"]] for body in self.bodies]
        self.root, self._moving = self.links[0], self.articulation.get_active_joints()
        for link in self.links:
            link.set_damping(physics["BodyDamping"], physics["BodyDamping"])
        for joint in self._moving:
            joint.set_friction(physics["JointFriction"])

    def add_floor(self):
        """Just below the robot's lowest point."""
        links = {link.name: link for link in self.links}
        self.floor = min((links[name].pose * sapien.Pose(at)).p @ UP - radius for name, at, radius in self._balls)
        self.floor -= 0.002
        self.scene.add_ground(0, render=False).set_pose(
            sapien.Pose(self.floor * UP, mat2quat(axangle2mat(RIGHT, -np.pi / 2)))
        )

    def configure(self, drives):
        """Unity hands a drive's gains to PhysX as they are, and its limits and target as radians."""
        joints = {joint.get_child_link().name: at for at, joint in enumerate(self._moving)}
        self._order = [joints[self.links[drive["BodyIndex"]].name] for drive in drives]
        start = np.zeros(len(drives))
        for at, drive in zip(self._order, drives, strict=True):
            assert drive["IsLimited"]
            self._moving[at].set_limits(np.radians([[drive["LowerLimit"], drive["UpperLimit"]]]))
            self._moving[at].set_drive_property(drive["Stiffness"], drive["Damping"], drive["ForceLimit"])
            start[at] = drive["StartPosition"]
        self.articulation.set_qpos(start)
        self.set_targets([drive["StartTarget"] for drive in drives])

    def set_targets(self, degrees):
        for at, target in zip(self._order, np.radians(degrees), strict=True):
            self._moving[at].set_drive_target(target)

    def state(self):
        turn, spin = quat2mat(self.root.pose.q), self.root.angular_velocity
        return {
            "right": turn @ RIGHT,
            "up": turn @ UP,
            "forward": turn @ FORWARD,
            "velocity": self.root.velocity - np.cross(spin, turn @ self.root.cmass_local_pose.p),  # GetPointVelocity
            "angular_velocity": spin,
            "gravity": self.gravity,
            "positions": self.articulation.get_qpos()[self._order],
            "velocities": self.articulation.get_qvel()[self._order],
        }

    def _add_link(self, body, reversed_joints):
        link = self._built[body.id] = self._builder.create_link_builder(self._built.get(body.parentid[0]))
        link.set_name(body.name)
        link.set_mass_and_inertia(body.mass[0], mirrored(body.ipos, body.iquat), np.abs(MIRROR) @ body.inertia)
        link.set_collision_groups(1, 1, 1, 0)  # the robot does not collide with itself
        for at in np.flatnonzero(self.file.geom_bodyid == body.id):
            self._add_shape(link, self.file.geom(at))
        if not body.parentid[0]:
            return {"name": body.name, "motion": "Fixed"}
        joint = self.file.joint(body.jntadr[0])
        assert body.jntnum[0] == 1 and joint.type[0] == mujoco.mjtJoint.mjJNT_HINGE
        axis = turning_axis(joint.axis) * (-1 if joint.name in reversed_joints else 1)
        anchor = sapien.Pose(MIRROR @ joint.pos, x_along(axis))
        link.set_joint_properties("revolute", [[-1, 1]], mirrored(body.pos, body.quat) * anchor, anchor)
        return {"name": body.name, "joint": joint.name, "motion": "Turns", "axis": axis}

    def _add_shape(self, link, geom):
        """Only spheres and capsules, of which all the feet are made."""
        if not (geom.contype[0] or geom.conaffinity[0]):
            return
        centre, along, radius = MIRROR @ geom.pos, MIRROR @ quat2mat(geom.quat)[:, 2], geom.size[0]
        if geom.type[0] == mujoco.mjtGeom.mjGEOM_SPHERE:
            link.add_sphere_collision(sapien.Pose(centre), radius)
            self._balls.append((link.get_name(), centre, radius))
        elif geom.type[0] == mujoco.mjtGeom.mjGEOM_CAPSULE:
            link.add_capsule_collision(sapien.Pose(centre, x_along(along)), radius, geom.size[1])
            self._balls += [(link.get_name(), centre + end * geom.size[1] * along, radius) for end in (-1, 1)]
