using Unity.MLAgents;
using Unity.MLAgents.Actuators;
using Unity.MLAgents.Sensors;
using UnityEngine;

namespace MLAgentsBridge.CartPole
{
    /// <summary>
    /// Sees the cart's position and the pole's angle, but no velocities: the model works those out from its memory.
    /// It asks for its own decisions, one for each step of the dynamics, so it needs no Decision Requester.
    /// </summary>
    public sealed class CartPoleAgent : Agent
    {
        public const int ObservationSize = 3;
        public const int ActionCount = 2;
        const int DecisionsPerEpisode = 500;

        public Transform cart;
        public Transform hinge;

        [Tooltip("Physics steps to stand still before each episode.")]
        public int pauseSteps = 25;

        readonly CartPoleDynamics m_Dynamics = new CartPoleDynamics();
        int m_PauseLeft;
        int m_Decisions;
        bool m_EpisodeStart;

        public override void OnEpisodeBegin()
        {
            m_Dynamics.Reset(() => Random.value);
            m_Decisions = 0;
            m_PauseLeft = pauseSteps;

            // When an episode ends, ML-Agents clears the memory, runs the model once more and keeps that result.
            // After a pause, the next episode would start from it. This flag has the model clear its memory itself.
            // An agent that does not pause can call RequestDecision() here instead.
            m_EpisodeStart = true;
            Show();
        }

        void FixedUpdate()
        {
            if (m_PauseLeft > 0)
            {
                m_PauseLeft--;
            }
            else
            {
                RequestDecision();
            }
        }

        public override void CollectObservations(VectorSensor sensor)
        {
            sensor.AddObservation((float)m_Dynamics.Position);
            sensor.AddObservation((float)m_Dynamics.Angle);
            sensor.AddObservation(m_EpisodeStart); // episode_start in cartpole.yaml

            // Lowered here, once the model has seen it. OnActionReceived can run between decisions in other agents.
            m_EpisodeStart = false;
        }

        public override void OnActionReceived(ActionBuffers actions)
        {
            m_Dynamics.Step(pushRight: actions.DiscreteActions[0] == 1);
            m_Decisions++;
            AddReward(1f);
            Show();
            if (m_Dynamics.HasFailed)
            {
                EndEpisode();
            }
            else if (m_Decisions == DecisionsPerEpisode)
            {
                EpisodeInterrupted();
            }
        }

        /// <summary>Without a model, always push left, so that it is plain to see when none is assigned.</summary>
        public override void Heuristic(in ActionBuffers actionsOut)
        {
            var choices = actionsOut.DiscreteActions;
            choices[0] = 0;
        }

        void Show()
        {
            cart.localPosition = new Vector3((float)m_Dynamics.Position, 0f, 0f);
            hinge.localRotation = Quaternion.Euler(0f, 0f, -(float)m_Dynamics.Angle * Mathf.Rad2Deg);
        }
    }
}
