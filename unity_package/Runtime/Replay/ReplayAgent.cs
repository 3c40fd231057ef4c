using System.Linq;
using Unity.MLAgents;
using Unity.MLAgents.Actuators;
using Unity.MLAgents.Sensors;
using UnityEngine;

namespace MLAgentsBridge
{
    /// <summary>The hidden agent of the device test. It observes stored values, and keeps the actions it gets.</summary>
    [AddComponentMenu("")]
    sealed class ReplayAgent : Agent
    {
        internal ReplaySensors Sensors;
        internal int[] Branches;
        TestDecision decision;

        internal void Request(TestDecision next)
        {
            decision = next;
            RequestDecision();
        }

        public override void CollectObservations(VectorSensor sensor) => Sensors.Observe(decision.Observations);

        public override void WriteDiscreteActionMask(IDiscreteActionMask mask)
        {
            for (int branch = 0, place = 0; branch < Branches.Length; branch++)
            {
                for (var action = 0; action < Branches[branch]; action++)
                {
                    if (decision.Mask[place++] == 0f) mask.SetActionEnabled(branch, action, false);
                }
            }
        }

        public override void OnActionReceived(ActionBuffers actions)
        {
            var choices = actions.DiscreteActions.Select(choice => (float)choice);
            decision.Received = actions.ContinuousActions.Concat(choices).ToArray();
        }
    }
}
