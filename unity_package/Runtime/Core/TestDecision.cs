using System;
using System.Linq;

namespace MLAgentsBridge
{
    /// <summary>One agent's decision in the device test. Actions are the continuous ones, then the choices.</summary>
    public sealed class TestDecision
    {
        public readonly int Agent;

        /// <summary>For each sensor. An image is channel after channel, and a buffer is row after row.</summary>
        public readonly float[][] Observations;

        /// <summary>0 for each forbidden action, branch after branch.</summary>
        public readonly float[] Mask;

        /// <summary>Both are null where rounding may change the decision, as it does at a tie.</summary>
        public readonly float[] Expected, Allowed;

        /// <summary>What ML-Agents gave the agent, or null if it gave nothing.</summary>
        public float[] Received;

        public TestDecision(Json data, string mode)
        {
            Agent = data["agent"].Whole;
            Observations = data["observations"].Items.Select(Floats).ToArray();
            Mask = Floats(data["mask"]);
            if (!data.Has(mode)) return;
            Expected = Floats(data[mode]["actions"]);
            Allowed = Floats(data[mode]["allowed"]);
        }

        static float[] Floats(Json packed)
        {
            var bytes = Convert.FromBase64String(packed.Text);
            var values = new float[bytes.Length / sizeof(float)];
            Buffer.BlockCopy(bytes, 0, values, 0, values.Length * sizeof(float));
            return values;
        }
    }
}
