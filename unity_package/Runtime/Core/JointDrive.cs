using System;

namespace MLAgentsBridge
{
    /// <summary>
    /// A joint of the model on a body of the rig. Unity takes a hinge's target and limits in degrees, but its gains,
    /// position and velocity are in radians.
    /// </summary>
    public sealed class JointDrive
    {
        const float DegreesPerRadian = (float)(180 / Math.PI);

        readonly RobotJoint m_Joint;
        readonly RigBody m_Body;
        readonly int m_Sign;

        internal JointDrive(RobotJoint joint, RigBody body, int index, bool isReversed)
        {
            m_Joint = joint;
            m_Body = body;
            m_Sign = isReversed ? -1 : 1;
            BodyIndex = index;
        }

        public int BodyIndex { get; }
        public bool IsReversed => m_Sign < 0;
        public bool IsLimited => m_Joint.Low.HasValue && m_Joint.High.HasValue;
        public float LowerLimit => Target((IsReversed ? m_Joint.High : m_Joint.Low) ?? 0);
        public float UpperLimit => Target((IsReversed ? m_Joint.Low : m_Joint.High) ?? 0);
        public float Stiffness => m_Joint.Stiffness ?? m_Body.Stiffness;
        public float Damping => (m_Joint.Damping + m_Joint.PassiveDamping) ?? m_Body.Damping;
        public float ForceLimit => m_Joint.Effort > 0 ? m_Joint.Effort.Value : float.MaxValue;
        public float StartPosition => m_Sign * m_Joint.Pose;
        public float StartTarget => Target(m_Joint.Pose);

        /// <summary>The drive's target for one of the model's actions.</summary>
        public float Target(float action) => m_Sign * action * (m_Joint.Slides ? 1 : DegreesPerRadian);

        /// <summary>The body's joint position or velocity, as the model wants it.</summary>
        public float Sensed(float value) => m_Sign * value;
    }
}
