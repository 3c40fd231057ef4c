// Adds a generated script to an object and plays two episodes of two decisions. Each line of input is a class and a mistake.
using System;
using System.Collections.Generic;
using System.Linq;
using System.Reflection;
using System.Text.Json;
using Unity.MLAgents;
using Unity.MLAgents.Actuators;
using Unity.MLAgents.Policies;
using Unity.MLAgents.Sensors;
using UnityEngine;

static class RunScripts
{
    public static object Received = "";

    static void Main()
    {
        for (string line; (line = Console.ReadLine()) != null;)
        {
            var type = Type.GetType(line.Split(' ')[0], throwOnError: true);
            var result = Activator.CreateInstance(type) is MLAgentsBridge.RobotAgent robot ? robot.Report() : Play(type, line.Split(' ')[1]);
            Console.WriteLine(JsonSerializer.Serialize(result, new JsonSerializerOptions { IncludeFields = true }));
        }
    }

    static object Play(Type type, string mistake)
    {
        Debug.Errors.Clear();
        Time.fixedDeltaTime = 0.02f;
        var thing = new GameObject();
        var parameters = thing.AddComponent<BehaviorParameters>();
        var agent = (Agent)thing.AddComponent(type);
        for (var i = 0; i < 2; i++) type.GetMethod("Reset", BindingFlags.NonPublic | BindingFlags.Instance).Invoke(agent, null);
        Make(mistake, parameters);
        agent.Enable();

        var brain = parameters.BrainParameters;
        var own = brain.VectorObservationSize > 0 ? new VectorSensor(brain.VectorObservationSize) : null;
        var sensors = agent.GetComponents<SensorComponent>().SelectMany(each => each.CreateSensors()).Append(own)
            .OfType<AnySensor>().OrderBy(each => each.Name, StringComparer.InvariantCulture).ToList();
        var seen = new List<float[]>();
        for (var i = 0; i < 4 && agent.enabled; i++)
        {
            if (i % 2 == 0) agent.OnEpisodeBegin();
            agent.StepCount = 3 + 5 * (i % 2);
            sensors.ForEach(each => each.Values.Clear());
            agent.CollectObservations(own);
            seen.Add(sensors.SelectMany(each => each.Values).ToArray());
            agent.OnActionReceived(new ActionBuffers
            {
                ContinuousActions = Enumerable.Range(10, brain.ActionSpec.NumContinuousActions).Select(n => (float)n).ToArray(),
                DiscreteActions = brain.ActionSpec.BranchSizes.Select(size => size - 1).ToArray(),
            });
        }
        var shapes = sensors.Select(each => each.Spec.Shape.Sizes);
        return new { Debug.Errors, agent.enabled, agent.Requests, agent.GetComponent<DecisionRequester>().DecisionPeriod, shapes, seen, Received };
    }

    static void Make(string mistake, BehaviorParameters parameters)
    {
        var brain = parameters.BrainParameters;
        if (mistake == "size") brain.VectorObservationSize += 1;
        if (mistake == "stacks") brain.NumStackedVectorObservations = 2;
        if (mistake == "continuous") brain.ActionSpec.NumContinuousActions += 1;
        if (mistake == "branches") brain.ActionSpec.BranchSizes[0] += 1;
        if (mistake == "model") parameters.HasModel = false;
        if (mistake == "period") parameters.GetComponent<DecisionRequester>().DecisionPeriod = 5;
        if (mistake == "timestep") Time.fixedDeltaTime = 0.01f;
        if (mistake == "camera") parameters.GetComponent<CameraSensorComponent>().Camera = null;
        if (mistake == "swap")
        {
            var vectors = parameters.GetComponents<VectorSensorComponent>();
            (vectors[0].SensorName, vectors[1].SensorName) = ("b", "a");
        }
    }
}
