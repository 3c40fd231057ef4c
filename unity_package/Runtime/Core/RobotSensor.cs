using System;
using System.Collections.Generic;

namespace MLAgentsBridge
{
    /// <summary>Where the robot should go: forward and left in m/s, and turning to its left in rad/s.</summary>
    [Serializable]
    public struct RobotCommand
    {
        public float forward, left, turnLeft;
    }

    /// <summary>The robot as Unity reports it. The vectors are in world space, and the joints in the model's order.</summary>
    public struct RobotState
    {
        public RobotAxes Base;
        public Triple Velocity, AngularVelocity, Gravity;
        public IReadOnlyList<float> Positions, Velocities;
    }

    /// <summary>Fills a robot model's one sensor, and keeps the episode's time.</summary>
    public sealed class RobotSensor
    {
        readonly RobotModel m_Model;
        readonly IReadOnlyList<JointDrive> m_Drives;
        readonly List<float> m_Values = new List<float>();
        long m_Decisions;

        public RobotSensor(RobotModel model, IReadOnlyList<JointDrive> drives)
        {
            m_Model = model;
            m_Drives = drives;
        }

        public IList<float> Values => m_Values;

        /// <summary>Whether the next decision is an episode's first. That one has time 0, which clears the model's memory.</summary>
        public bool IsAtStart => m_Decisions == 0;

        public void Restart() => m_Decisions = 0;

        /// <summary>Fills `Values` for the next decision. Returns what is wrong with a supplied term, or null.</summary>
        public string Observe(RobotState state, RobotCommand command, Func<string, float[]> supply)
        {
            var gravity = state.Gravity.Length > 0 ? state.Gravity : new Triple(0, -1, 0);
            m_Values.Clear();
            Add(state.Base.Linear(state.Velocity));
            Add(state.Base.Angular(state.AngularVelocity));
            Add(state.Base.Linear(1 / gravity.Length * gravity));
            Add(new Triple(command.forward, command.left, command.turnLeft));
            AddJoints(state.Positions);
            AddJoints(state.Velocities);
            m_Values.Add((float)(m_Decisions++ / (double)m_Model.Rate));
            foreach (var term in m_Model.Supplied)
            {
                var values = supply(term.Name);
                if (values?.Length != term.Size)
                {
                    return $"The model needs the term \"{term.Name}\" of size {term.Size}, but Supply returned "
                        + $"{(values == null ? "null" : "an array of size " + values.Length)}. Fill it in, in the agent's script.";
                }
                m_Values.AddRange(values);
            }
            return null;
        }

        void Add(Triple vector)
        {
            m_Values.Add(vector.X);
            m_Values.Add(vector.Y);
            m_Values.Add(vector.Z);
        }

        void AddJoints(IReadOnlyList<float> values)
        {
            for (var i = 0; i < m_Drives.Count; i++)
            {
                m_Values.Add(m_Drives[i].Sensed(values[i]));
            }
        }
    }
}
