namespace MLAgentsBridge
{
    /// <summary>A body's frame in Unity. It turns Unity's vectors into a robot's: x forward, y left and z up.</summary>
    public struct RobotAxes
    {
        /// <summary>For vectors that are already in the body's own frame.</summary>
        public static readonly RobotAxes Local = new RobotAxes(new Triple(1, 0, 0), new Triple(0, 1, 0), new Triple(0, 0, 1));

        readonly Triple m_Right, m_Up, m_Forward;

        public RobotAxes(Triple right, Triple up, Triple forward)
        {
            m_Right = right;
            m_Up = up;
            m_Forward = forward;
        }

        public Triple Linear(Triple vector) => new Triple(vector.Dot(m_Forward), -vector.Dot(m_Right), vector.Dot(m_Up));

        /// <summary>Unity is left-handed and a robot is right-handed, so the same turn has the opposite sign.</summary>
        public Triple Angular(Triple vector) => -1 * Linear(vector);
    }
}
