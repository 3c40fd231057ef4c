namespace MLAgentsBridge
{
    /// <summary>What every body of a robot gets, in place of Unity's defaults and those of URDF-Importer.</summary>
    public static class RobotPhysics
    {
        public const int SolverIterations = 32;
        public const int SolverVelocityIterations = 4;

        /// <summary>Unity's joint friction is a share of the joint's load, so a robot file's torque does not fit there.</summary>
        public const float JointFriction = 0;

        /// <summary>Unity's linear and angular damping act like air. A joint's own damping is part of its drive.</summary>
        public const float BodyDamping = 0;

        /// <summary>In rad/s or m/s. A swinging leg is faster than Unity allows by default.</summary>
        public const float TopSpeed = 100;

        /// <summary>For a link that only marks a place, such as that of a camera. Unity would give it 1 kg.</summary>
        public const float MarkerMass = 0.001f, MarkerInertia = 1e-6f;
    }
}
