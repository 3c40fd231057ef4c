using System.Collections.Generic;
using System.Linq;

namespace MLAgentsBridge
{
    /// <summary>What a robot model says of itself. Unity cannot read that, so `mla-adapt script` writes it out.</summary>
    public sealed class RobotModel
    {
        const int BaseValues = 13; // two velocities, gravity, the command and the time

        /// <summary>Decisions a second.</summary>
        public float Rate { get; }

        /// <summary>In the order of the sensor and the actions.</summary>
        public IReadOnlyList<RobotJoint> Joints { get; }

        public IReadOnlyList<SuppliedTerm> Supplied { get; }

        public int ObservationSize => BaseValues + 2 * Joints.Count + Supplied.Sum(term => term.Size);

        public RobotModel(float rate, RobotJoint[] joints, params SuppliedTerm[] supplied)
        {
            Rate = rate;
            Joints = joints;
            Supplied = supplied;
        }
    }

    /// <summary>A joint, in radians or metres. Null means that there is no limit, or that nothing gives the gain.</summary>
    public sealed class RobotJoint
    {
        public string Name = "";

        /// <summary>The link that the joint moves.</summary>
        public string Body = "";

        public bool Slides;

        /// <summary>In that link's frame, with x forward, y left and z up. It is all zeros if it is not known.</summary>
        public Triple Axis;

        public float? Low, High, Effort, Stiffness, Damping;
        public float PassiveDamping, Pose;
    }

    /// <summary>Values at the end of the sensor that your own code supplies, such as a height scan.</summary>
    public sealed class SuppliedTerm
    {
        public string Name { get; }
        public int Size { get; }

        public SuppliedTerm(string name, int size)
        {
            Name = name;
            Size = size;
        }
    }
}
