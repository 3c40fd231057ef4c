#if UNITY_2020_2_OR_NEWER
using Unity.MLAgents;
using Unity.MLAgents.Actuators;
using Unity.MLAgents.Policies;
using Unity.MLAgents.Sensors;
using UnityEngine;

namespace MLAgentsBridge
{
    /// <summary>
    /// Plays a robot model on the ArticulationBodies at or below this object.
    /// `mla-adapt script MODEL FILE.cs` writes the subclass for a model.
    /// </summary>
    public abstract class RobotAgent : Agent
    {
        [Tooltip("Forward and left in m/s, and turning to the left in rad/s.")]
        public RobotCommand command;

        [Tooltip("Set Fixed Timestep and Decision Period at the start. Fixed Timestep applies to the whole scene.")]
        public bool setTiming = true;

        [Tooltip("Let the robot's parts collide with each other. Imported shapes often overlap, which jams the joints.")]
        public bool selfCollisions;

        RobotModel m_Model;
        RobotRig m_Rig;
        RobotSensor m_Sensor; // null unless the agent is running
        DecisionRequester m_Requester;
        bool m_AwaitsActions, m_HasWarned;

        /// <summary>Where the base starts each episode. At first, this is where it stands in the scene.</summary>
        public Vector3 StartPosition { get; set; }

        public Quaternion StartRotation { get; set; }

        RobotModel Model => m_Model ?? (m_Model = Describe());

        /// <summary>The model's rate, joints and supplied terms.</summary>
        protected abstract RobotModel Describe();

        /// <summary>The values of one supplied term, for this decision. Null means that it is not filled in yet.</summary>
        protected virtual float[] Supply(string term) => null;

        /// <summary>Sets Behavior Parameters and the Decision Requester. The Editor calls it when the agent is added.</summary>
        [ContextMenu("Set Up For The Model")]
        public void SetUp()
        {
            var behavior = GetComponent<BehaviorParameters>();
            behavior.BrainParameters.VectorObservationSize = Model.ObservationSize;
            behavior.BrainParameters.NumStackedVectorObservations = 1;
            behavior.BrainParameters.ActionSpec = ActionSpec.MakeContinuous(Model.Joints.Count);
            behavior.UseChildSensors = behavior.UseChildActuators = false;
            if (!TryGetComponent(out DecisionRequester requester))
            {
                requester = gameObject.AddComponent<DecisionRequester>();
            }
            requester.DecisionPeriod = RobotTiming.For(Model.Rate, Time.fixedDeltaTime).Period;
            requester.TakeActionsBetweenDecisions = false;
#if UNITY_EDITOR
            UnityEditor.EditorUtility.SetDirty(behavior);
            UnityEditor.EditorUtility.SetDirty(requester);
#endif
        }

        protected virtual void Reset() => SetUp();

        protected override void OnEnable()
        {
            m_Sensor = null;
            var problem = BehaviorProblem() ?? Bind();
            if (problem == null)
            {
                Prepare();
            }
            base.OnEnable();
            if (problem != null)
            {
                Stop(problem);
                enabled = false; // or ML-Agents would add errors of its own at each decision
            }
        }

        public override void OnEpisodeBegin()
        {
            m_AwaitsActions = false;
            if (m_Sensor != null && !m_Sensor.IsAtStart)
            {
                m_Sensor.Restart();
                m_Rig.Place(StartPosition, StartRotation);
            }
        }

        public override void CollectObservations(VectorSensor sensor)
        {
            if (m_Sensor != null && isActiveAndEnabled)
            {
                Observe();
            }
            m_AwaitsActions = m_Sensor != null && isActiveAndEnabled;
            sensor?.AddObservation(m_AwaitsActions ? m_Sensor.Values : new float[sensor.GetObservationSpec().Shape[0]]);
        }

        public override void OnActionReceived(ActionBuffers actions)
        {
            // Between an episode's start and its first decision, ML-Agents may hand out zeros or the last episode's actions.
            if (!m_AwaitsActions)
            {
                return;
            }
            m_AwaitsActions = false;
            var drives = m_Rig.Binding.Drives;
            for (var i = 0; i < drives.Count; i++)
            {
                m_Rig.SetTarget(drives[i], drives[i].Target(actions.ContinuousActions[i]));
            }
        }

        /// <summary>Without a model, hold the pose.</summary>
        public override void Heuristic(in ActionBuffers actionsOut)
        {
            if (m_AwaitsActions && !m_HasWarned)
            {
                m_HasWarned = true;
                Debug.LogWarning($"{name} only holds its pose. In Behavior Parameters, assign the Model, and set Behavior Type to Default.", this);
            }
            var actions = actionsOut.ContinuousActions;
            for (var i = 0; i < actions.Length && i < Model.Joints.Count; i++)
            {
                actions[i] = Model.Joints[i].Pose;
            }
        }

        string BehaviorProblem()
        {
            var behavior = GetComponent<BehaviorParameters>();
            var brain = behavior.BrainParameters;
            var sensors = behavior.UseChildSensors ? GetComponentsInChildren<SensorComponent>() : GetComponents<SensorComponent>();
            var actuators = behavior.UseChildActuators ? GetComponentsInChildren<ActuatorComponent>() : GetComponents<ActuatorComponent>();
            return new RobotBehavior
            {
                SpaceSize = brain.VectorObservationSize,
                StackedVectors = brain.NumStackedVectorObservations,
                ContinuousActions = brain.ActionSpec.NumContinuousActions,
                DiscreteBranches = brain.ActionSpec.NumDiscreteActions,
                OtherComponents = sensors.Length + actuators.Length,
                HasRequester = TryGetComponent(out m_Requester),
            }.Problem(Model);
        }

        string Bind()
        {
            var bodies = GetComponentsInChildren<ArticulationBody>();
            if (bodies.Length == 0)
            {
                return "There is no ArticulationBody at or below this object. Add the agent to the robot's top object.";
            }
            if (m_Rig == null)
            {
                StartPosition = bodies[0].transform.position;
                StartRotation = bodies[0].transform.rotation;
            }
            m_Rig = new RobotRig(bodies, Model);
            return m_Rig.Binding.Problem;
        }

        void Prepare()
        {
            m_Rig.Configure();
            if (!selfCollisions)
            {
                m_Rig.IgnoreOwnCollisions();
            }
            if (setTiming)
            {
                var timing = RobotTiming.For(Model.Rate, Time.fixedDeltaTime);
                if (!Mathf.Approximately(timing.Timestep, Time.fixedDeltaTime))
                {
                    Debug.Log($"{name} now runs with {timing}. Fixed Timestep applies to the whole scene.", this);
                }
                Time.fixedDeltaTime = timing.Timestep;
                m_Requester.DecisionPeriod = timing.Period;
            }
            m_Sensor = new RobotSensor(Model, m_Rig.Binding.Drives);
        }

        void Observe()
        {
            if (m_Sensor.IsAtStart)
            {
                m_Rig.Place(StartPosition, StartRotation); // it may have waited a few steps for the Decision Requester
            }
            var timing = new RobotTiming(Time.fixedDeltaTime, m_Requester.DecisionPeriod);
            var problem = timing.Problem(Model.Rate) ?? m_Sensor.Observe(m_Rig.Read(), command, Supply);
            if (problem != null)
            {
                Stop(problem);
            }
        }

        void Stop(string problem)
        {
            m_Sensor = null;
            Debug.LogError($"{name} cannot play its model. {problem}", this);
        }
    }
}
#endif
