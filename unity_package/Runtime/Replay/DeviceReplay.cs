using System;
using System.Collections.Generic;
using Unity.MLAgents;
using Unity.MLAgents.Actuators;
using Unity.MLAgents.Policies;
using UnityEngine;

namespace MLAgentsBridge
{
    /// <summary>
    /// Replays test decisions with an agent's model and Inference Device. It runs outside Play mode, with hidden agents
    /// and an Academy of its own, so no agent of the scene takes a step.
    /// </summary>
    public static class DeviceReplay
    {
        // Copied by name: the type of Model belongs to the engine, and ML-Agents 2.0 lacks the last one.
        static readonly string[] Settings = { "Model", "InferenceDevice", "DeterministicInference" };

        public static (bool passed, string text) Run(BehaviorParameters behavior, Json decisions)
        {
            if (Academy.IsInitialized)
            {
                return (false, "Nothing was tested, because ML-Agents is already running. Leave Play mode. If you " +
                    "are not in Play mode, a script has left its Academy running, so restart the Editor.");
            }
            var objects = new List<GameObject>();
            var mayConnect = CommunicatorFactory.Enabled;
            CommunicatorFactory.Enabled = false; // Or the Academy would look for a trainer.
            try
            {
                var deterministic = typeof(BehaviorParameters).GetProperty(Settings[2])?.GetValue(behavior);
                var test = new DeviceTest(decisions, deterministic is true);
                Play(test, behavior, objects);
                return test.Verdict();
            }
            catch (Exception error)
            {
                Debug.LogException(error);
                return (false, $"Failed with {error.GetType().Name}: {error.Message}");
            }
            finally
            {
                CommunicatorFactory.Enabled = mayConnect;
                objects.ForEach(UnityEngine.Object.DestroyImmediate);
                if (Academy.IsInitialized) Academy.Instance.Dispose();
            }
        }

        static void Play(DeviceTest test, BehaviorParameters behavior, List<GameObject> objects)
        {
            Academy.Instance.AutomaticSteppingEnabled = false;
            Academy.Instance.InferenceSeed = test.Seed;
            var agents = new ReplayAgent[test.Agents];
            for (var i = 0; i < agents.Length; i++)
            {
                objects.Add(new GameObject("Device test") { hideFlags = HideFlags.HideAndDontSave });
                agents[i] = AddAgent(objects[i], test, behavior);
            }
            foreach (var step in test.Steps)
            {
                step.ForEach(decision => agents[decision.Agent].Request(decision));
                Academy.Instance.EnvironmentStep();
            }
        }

        static ReplayAgent AddAgent(GameObject hidden, DeviceTest test, BehaviorParameters original)
        {
            hidden.SetActive(false); // Unity then sends it no messages.
            var behavior = hidden.AddComponent<BehaviorParameters>();
            foreach (var name in Settings)
            {
                var setting = typeof(BehaviorParameters).GetProperty(name);
                setting?.SetValue(behavior, setting.GetValue(original));
            }
            behavior.BehaviorType = BehaviorType.InferenceOnly;
            behavior.UseChildSensors = false;
            behavior.BrainParameters.VectorObservationSize = 0;
            behavior.BrainParameters.ActionSpec = new ActionSpec(test.Continuous, test.Branches);

            var sensors = hidden.AddComponent<ReplaySensors>();
            sensors.Shapes = test.Sensors;
            var agent = hidden.AddComponent<ReplayAgent>();
            agent.Sensors = sensors;
            agent.Branches = test.Branches;
            agent.LazyInitialize();
            return agent;
        }
    }
}
