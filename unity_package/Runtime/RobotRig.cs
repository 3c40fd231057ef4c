#if UNITY_2020_2_OR_NEWER
using System.Linq;
using UnityEngine;

namespace MLAgentsBridge
{
    /// <summary>Reads and writes a robot's ArticulationBodies. The numbers all come from the classes in Core.</summary>
    sealed class RobotRig
    {
        readonly ArticulationBody[] m_Bodies;
        readonly float[] m_Positions, m_Velocities;

        public RobotRig(ArticulationBody[] bodies, RobotModel model)
        {
            m_Bodies = bodies;
            m_Positions = new float[model.Joints.Count];
            m_Velocities = new float[model.Joints.Count];
            Binding = new JointBinding(model.Joints, bodies.Select(Describe).ToList());
        }

        public JointBinding Binding { get; }
        public ArticulationBody Root => m_Bodies[0];

        public void Configure()
        {
            SwitchOffKeyboardControl();
            foreach (var body in m_Bodies)
            {
                body.solverIterations = RobotPhysics.SolverIterations;
                body.solverVelocityIterations = RobotPhysics.SolverVelocityIterations;
                body.jointFriction = RobotPhysics.JointFriction;
                body.linearDamping = body.angularDamping = RobotPhysics.BodyDamping;
                body.maxJointVelocity = body.maxAngularVelocity = body.maxLinearVelocity = RobotPhysics.TopSpeed;
                if (IsMarker(body))
                {
                    body.mass = RobotPhysics.MarkerMass;
                    body.inertiaTensor = Vector3.one * RobotPhysics.MarkerInertia;
                }
            }
            foreach (var drive in Binding.Drives)
            {
                Configure(m_Bodies[drive.BodyIndex], drive);
            }
        }

        public void IgnoreOwnCollisions()
        {
            var colliders = Root.GetComponentsInChildren<Collider>();
            for (var i = 0; i < colliders.Length; i++)
            {
                for (var j = 0; j < i; j++)
                {
                    Physics.IgnoreCollision(colliders[i], colliders[j]);
                }
            }
        }

        /// <summary>Puts the robot at rest, in the model's pose.</summary>
        public void Place(Vector3 position, Quaternion rotation)
        {
            Root.TeleportRoot(position, rotation);
            Root.transform.SetPositionAndRotation(position, rotation); // or it would follow only after a physics step
#if UNITY_6000_0_OR_NEWER
            Root.linearVelocity = Vector3.zero;
#else
            Root.velocity = Vector3.zero;
#endif
            Root.angularVelocity = Vector3.zero;
            foreach (var drive in Binding.Drives)
            {
                m_Bodies[drive.BodyIndex].jointPosition = new ArticulationReducedSpace(drive.StartPosition);
                m_Bodies[drive.BodyIndex].jointVelocity = new ArticulationReducedSpace(0);
                SetTarget(drive, drive.StartTarget);
            }
        }

        public RobotState Read()
        {
            for (var i = 0; i < m_Positions.Length; i++)
            {
                var body = m_Bodies[Binding.Drives[i].BodyIndex];
                m_Positions[i] = body.jointPosition[0];
                m_Velocities[i] = body.jointVelocity[0];
            }
            var frame = Root.transform;
            return new RobotState
            {
                Base = new RobotAxes(Plain(frame.right), Plain(frame.up), Plain(frame.forward)),
                Velocity = Plain(Root.GetPointVelocity(frame.position)), // not that of the centre of mass
                AngularVelocity = Plain(Root.angularVelocity),
                Gravity = Plain(Physics.gravity),
                Positions = m_Positions,
                Velocities = m_Velocities,
            };
        }

        public void SetTarget(JointDrive drive, float target)
        {
            var settings = m_Bodies[drive.BodyIndex].xDrive;
            settings.target = target;
            m_Bodies[drive.BodyIndex].xDrive = settings;
        }

        static void Configure(ArticulationBody body, JointDrive drive)
        {
            var freedom = drive.IsLimited ? ArticulationDofLock.LimitedMotion : ArticulationDofLock.FreeMotion;
            if (body.jointType == ArticulationJointType.RevoluteJoint)
            {
                body.twistLock = freedom;
            }
            else
            {
                body.linearLockY = body.linearLockZ = ArticulationDofLock.LockedMotion;
                body.linearLockX = freedom;
            }
            body.xDrive = new ArticulationDrive
            {
                lowerLimit = drive.LowerLimit,
                upperLimit = drive.UpperLimit,
                stiffness = drive.Stiffness,
                damping = drive.Damping,
                forceLimit = drive.ForceLimit,
                target = drive.StartTarget,
            };
        }

        static RigBody Describe(ArticulationBody body, int index)
        {
            var slides = body.jointType == ArticulationJointType.PrismaticJoint;
            return new RigBody
            {
                Name = body.name,
                JointName = Field(body, "jointName") as string,
                Motion = index == 0 || body.jointType == ArticulationJointType.FixedJoint ? RigMotion.Fixed
                    : body.jointType == ArticulationJointType.RevoluteJoint ? RigMotion.Turns
                    : slides ? RigMotion.Slides : RigMotion.Ball,
                Axis = Plain(body.anchorRotation * (slides ? SlidingAxis(body) : Vector3.right)),
                Stiffness = body.xDrive.stiffness,
                Damping = body.xDrive.damping,
            };
        }

        static Vector3 SlidingAxis(ArticulationBody body)
        {
            return body.linearLockX == ArticulationDofLock.LockedMotion ? Vector3.zero : Vector3.right;
        }

        // URDF-Importer may be absent, and has changed its namespace. So its scripts are known by their public fields.

        /// <summary>Its Controller would replace the gains, and add so much friction that the robot falls.</summary>
        void SwitchOffKeyboardControl()
        {
            foreach (var script in Root.GetComponentsInParent<MonoBehaviour>().Concat(Root.GetComponentsInChildren<MonoBehaviour>()))
            {
                if (Has(script, "selectedJoint") && Has(script, "forceLimit") || Has(script, "controltype") && Has(script, "joint"))
                {
                    script.enabled = false;
                }
            }
        }

        /// <summary>A fixed link that has no mass in the URDF file, and still has Unity's default.</summary>
        static bool IsMarker(ArticulationBody body)
        {
            return body.jointType == ArticulationJointType.FixedJoint && body.mass == 1
                && Field(body, "jointName") != null && Field(body, "useUrdfData") == null;
        }

        static bool Has(MonoBehaviour script, string field) => script != null && script.GetType().GetField(field) != null;

        static object Field(Component body, string field)
        {
            var script = body.GetComponents<MonoBehaviour>().FirstOrDefault(each => Has(each, field));
            return script == null ? null : script.GetType().GetField(field).GetValue(script);
        }

        static Triple Plain(Vector3 vector) => new Triple(vector.x, vector.y, vector.z);
    }
}
#endif
