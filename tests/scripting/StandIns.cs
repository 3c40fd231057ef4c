// Just enough of Unity and ML-Agents to compile and run a generated script.
using System;
using System.Collections.Generic;
using System.Linq;
using UnityEngine;

namespace UnityEngine
{
    public struct Vector2 { public float x, y; }
    public struct Vector3 { public float x, y, z; }
    public struct Quaternion { public float x, y, z, w; }
    public static class Time { public static float fixedDeltaTime = 0.02f; }
    public class Camera { }

    public static class Debug
    {
        public static readonly List<string> Errors = new List<string>();
        public static void LogError(string message, Component about) => Errors.Add(message);
    }

    public class GameObject
    {
        public readonly List<Component> Components = new List<Component>();
        public T AddComponent<T>() where T : Component => (T)AddComponent(typeof(T));

        public Component AddComponent(Type type)
        {
            Components.Insert(0, (Component)Activator.CreateInstance(type)); // so that only the names give the order
            Components[0].gameObject = this;
            return Components[0];
        }
    }

    public class Component
    {
        public GameObject gameObject;
        public string name = "Thing";
        public bool enabled = true;
        public T GetComponent<T>() => GetComponents<T>().FirstOrDefault();
        public T[] GetComponents<T>() => gameObject.Components.OfType<T>().ToArray();
        public T[] GetComponentsInChildren<T>() => GetComponents<T>();
    }
}

namespace Unity.MLAgents.Actuators
{
    public struct ActionSpec
    {
        public int NumContinuousActions;
        public int[] BranchSizes;
        public ActionSpec(int continuous, int[] branches) { NumContinuousActions = continuous; BranchSizes = branches; }
    }

    public struct ActionBuffers { public float[] ContinuousActions; public int[] DiscreteActions; }
    public interface IDiscreteActionMask { void SetActionEnabled(int branch, int choice, bool isEnabled); }
}

namespace Unity.MLAgents.Policies
{
    public enum BehaviorType { Default, HeuristicOnly }

    public class BrainParameters
    {
        public int VectorObservationSize = 1, NumStackedVectorObservations = 1;
        public Actuators.ActionSpec ActionSpec;
    }

    public class BehaviorParameters : Component
    {
        public BrainParameters BrainParameters { get; } = new BrainParameters();
        public BehaviorType BehaviorType;
        public string BehaviorName = "My Behavior";
        public bool UseChildSensors = true, HasModel = true;
        public bool IsInHeuristicMode() => !HasModel;
    }
}

namespace Unity.MLAgents.Sensors
{
    public struct ObservationSpec
    {
        public ShapeText Shape;
        static ObservationSpec Of(params int[] sizes) => new ObservationSpec { Shape = new ShapeText { Sizes = sizes } };
        public static ObservationSpec Vector(int length) => Of(length);
        public static ObservationSpec VariableLength(int rows, int size) => Of(rows, size);
        public static ObservationSpec Visual(int height, int width, int channels) => Of(channels, height, width);
        public ObservationSpec Stacked(int frames) => Of(Shape.Sizes.Select((size, i) => i == 0 ? size * frames : size).ToArray());
    }

    public struct ShapeText
    {
        public int[] Sizes;
        public override string ToString() => $"[{string.Join(", ", Sizes)}]";
        public override bool Equals(object other) => ToString() == other.ToString();
        public override int GetHashCode() => ToString().GetHashCode();
        public static bool operator ==(ShapeText a, ShapeText b) => a.Equals(b);
        public static bool operator !=(ShapeText a, ShapeText b) => !a.Equals(b);
    }

    public interface ISensor { string GetName(); ObservationSpec GetObservationSpec(); }

    public class AnySensor : ISensor
    {
        public string Name;
        public ObservationSpec Spec;
        public readonly List<float> Values = new List<float>();
        public string GetName() => Name;
        public ObservationSpec GetObservationSpec() => Spec;
    }

    public class VectorSensor : AnySensor
    {
        public VectorSensor(int size) { Name = $"VectorSensor_size{size}"; Spec = ObservationSpec.Vector(size); }
        public void AddObservation(IList<float> values) => Values.AddRange(values);
    }

    public class StackingSensor : AnySensor
    {
        public StackingSensor(ISensor frame, int frames)
        {
            Name = $"StackingSensor_size{frames}_{frame.GetName()}";
            Spec = frame.GetObservationSpec().Stacked(frames);
        }
    }

    public abstract class SensorComponent : Component
    {
        public string SensorName;
        protected AnySensor Sensor;
        protected abstract AnySensor Make();
        public ISensor[] CreateSensors() => new ISensor[] { Sensor = Make() };
    }

    public class VectorSensorComponent : SensorComponent
    {
        public int ObservationSize;
        protected override AnySensor Make() => new VectorSensor(ObservationSize) { Name = SensorName };
        public VectorSensor GetSensor() => (VectorSensor)Sensor;
    }

    public class BufferSensorComponent : SensorComponent
    {
        public int MaxNumObservables, ObservableSize;
        protected override AnySensor Make() => new AnySensor { Name = SensorName, Spec = ObservationSpec.VariableLength(MaxNumObservables, ObservableSize) };
        public void AppendObservation(float[] row) => Sensor.Values.AddRange(row);
    }

    public class CameraSensorComponent : SensorComponent
    {
        public Camera Camera = new Camera();
        public int Width, Height, ObservationStacks;
        public bool Grayscale;

        protected override AnySensor Make()
        {
            var frame = new AnySensor { Name = SensorName, Spec = ObservationSpec.Visual(Height, Width, Grayscale ? 1 : 3) };
            return ObservationStacks > 1 ? new StackingSensor(frame, ObservationStacks) : frame;
        }
    }
}

namespace Unity.MLAgents
{
    public class DecisionRequester : Component { public int DecisionPeriod = 5; }

    public class Agent : Component
    {
        public int StepCount, Requests;
        protected virtual void OnEnable() => Initialize();
        public void Enable() => OnEnable();
        public void RequestDecision() => Requests++;
        public virtual void Initialize() { }
        public virtual void OnEpisodeBegin() { }
        public virtual void CollectObservations(Sensors.VectorSensor sensor) { }
        public virtual void OnActionReceived(Actuators.ActionBuffers actions) { }
        public virtual void WriteDiscreteActionMask(Actuators.IDiscreteActionMask actionMask) { }
    }
}

namespace MLAgentsBridge
{
    public abstract class RobotAgent
    {
        protected abstract RobotModel Describe();
        protected virtual float[] Supply(string term) => null;
        public object Report() => new { Model = Describe(), Values = Describe().Supplied.Select(term => Supply(term.Name)) };
    }
}
