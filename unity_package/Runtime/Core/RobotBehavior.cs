namespace MLAgentsBridge
{
    /// <summary>How a robot's agent is set up in the Inspector.</summary>
    public struct RobotBehavior
    {
        const string SetUp = "Right-click the agent's title in the Inspector, and choose Set Up For The Model.";

        public int SpaceSize, StackedVectors, ContinuousActions, DiscreteBranches;

        /// <summary>The sensor and actuator components that the agent would use.</summary>
        public int OtherComponents;

        public bool HasRequester;

        /// <summary>The first thing that does not fit `model`, or null.</summary>
        public string Problem(RobotModel model)
        {
            return Differs("Space Size", SpaceSize, model.ObservationSize)
                ?? Differs("Stacked Vectors", StackedVectors, 1)
                ?? Differs("Continuous Actions", ContinuousActions, model.Joints.Count)
                ?? Differs("Discrete Branches", DiscreteBranches, 0)
                ?? (HasRequester ? null : "The agent has no Decision Requester. " + SetUp)
                ?? (OtherComponents == 0 ? null : "The agent has a sensor or actuator component that the model does not use. Remove it.");
        }

        static string Differs(string setting, int found, int wanted)
        {
            return found == wanted ? null : $"{setting} is {found} in Behavior Parameters, but the model needs {wanted}. {SetUp}";
        }
    }
}
