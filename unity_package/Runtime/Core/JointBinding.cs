using System;
using System.Collections.Generic;
using System.Linq;

namespace MLAgentsBridge
{
    public enum RigMotion { Fixed, Turns, Slides, Ball }

    /// <summary>What binding must know of an ArticulationBody.</summary>
    public sealed class RigBody
    {
        public string Name = "";

        /// <summary>The name that an importer kept for the body's joint, or null.</summary>
        public string JointName;

        public RigMotion Motion;

        /// <summary>The x axis of the joint's anchor, in the body's frame and Unity's axes.</summary>
        public Triple Axis;

        public float Stiffness, Damping;
    }

    /// <summary>Finds the body of the rig for each joint of the model.</summary>
    public sealed class JointBinding
    {
        const float Parallel = 0.99f; // the cosine of 8 degrees

        const string Missing = "The rig lacks these joints: {0}. Import the robot that the model was adapted for, "
            + "or give each joint's name to the object that it moves.";
        const string Ambiguous = "These joints do not have exactly one object each: {0}. "
            + "Give each joint's name to one object only.";
        const string WrongKind = "These joints have the wrong Articulation Joint Type: {0}. "
            + "A hinge must be Revolute, and a sliding joint Prismatic.";
        const string WrongAxis = "These joints have another axis in the rig than in the model: {0}. "
            + "Correct their Anchor Rotation, or adapt the policy with the robot file that the rig was imported from.";
        const string NoGains = "Neither the model nor the rig gives a stiffness for these joints: {0}. "
            + "Add `stiffness` and `damping` to the `robot` section of a spec, then adapt and write the script again.";
        const string Limp = "The model does not drive these objects, so they would hang limp: {0}. "
            + "Set their Articulation Joint Type to Fixed, or give their drives a stiffness.";

        readonly List<JointDrive> m_Drives = new List<JointDrive>();
        readonly List<(string Text, string Name)> m_Faults = new List<(string, string)>();

        public JointBinding(IReadOnlyList<RobotJoint> joints, IReadOnlyList<RigBody> bodies)
        {
            var matches = joints.Select(joint => Matches(joint, bodies)).ToList();
            var uses = matches.SelectMany(found => found).ToLookup(index => index);
            foreach (var (joint, found) in joints.Zip(matches, (joint, found) => (joint, found)))
            {
                var fault = found.Count == 0 ? Missing
                    : found.Count > 1 || uses[found[0]].Count() > 1 ? Ambiguous
                    : Bind(joint, bodies[found[0]], found[0]);
                if (fault != null)
                {
                    m_Faults.Add((fault, joint.Name));
                }
            }
            var spare = bodies.Where((body, index) => body.Motion != RigMotion.Fixed && !uses.Contains(index));
            m_Faults.AddRange(spare.Where(body => body.Stiffness <= 0).Select(body => (Limp, body.Name)));
        }

        /// <summary>One for each joint, in the model's order, unless there is a problem.</summary>
        public IReadOnlyList<JointDrive> Drives => m_Drives;

        /// <summary>All that is wrong, or null.</summary>
        public string Problem => m_Faults.Count == 0 ? null : string.Join("\n",
            m_Faults.GroupBy(fault => fault.Text, fault => fault.Name)
                .Select(names => string.Format(names.Key, string.Join(", ", names))));

        static List<int> Matches(RobotJoint joint, IReadOnlyList<RigBody> bodies)
        {
            List<int> Where(Func<RigBody, bool> fits) => Enumerable.Range(0, bodies.Count).Where(i => fits(bodies[i])).ToList();

            var found = Where(body => body.JointName == joint.Name);
            found = found.Count > 0 ? found : Where(body => body.Name == joint.Name);
            return found.Count > 0 ? found : Where(body => body.Name == joint.Body);
        }

        string Bind(RobotJoint joint, RigBody body, int index)
        {
            if (body.Motion != (joint.Slides ? RigMotion.Slides : RigMotion.Turns))
            {
                return WrongKind;
            }
            var axis = joint.Slides ? RobotAxes.Local.Linear(body.Axis) : RobotAxes.Local.Angular(body.Axis);
            var agreement = joint.Axis.Length > 0 ? axis.Dot(joint.Axis) : 1;
            if (Math.Abs(agreement) < Parallel)
            {
                return WrongAxis;
            }
            m_Drives.Add(new JointDrive(joint, body, index, isReversed: agreement < 0));
            return joint.Stiffness == null && body.Stiffness <= 0 ? NoGains : null;
        }
    }
}
