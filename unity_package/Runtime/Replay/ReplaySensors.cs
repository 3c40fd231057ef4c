using System.Linq;
using Unity.MLAgents.Sensors;
using UnityEngine;

namespace MLAgentsBridge
{
    /// <summary>Vectors and buffers go through ML-Agents' own sensors, so they reach the model as a scene's do.</summary>
    [AddComponentMenu("")]
    sealed class ReplaySensors : SensorComponent
    {
        internal int[][] Shapes;
        ISensor[] sensors;

        public override ISensor[] CreateSensors() => sensors = Shapes.Select(Create).ToArray();

        static ISensor Create(int[] shape, int index)
        {
            var name = index.ToString("D6"); // ML-Agents sorts sensors by name.
            if (shape.Length == 1) return new VectorSensor(shape[0], name);
            if (shape.Length == 2) return new BufferSensor(shape[0], shape[1], name);
            return new ReplayImage(shape[0], shape[1], shape[2], name);
        }

        internal void Observe(float[][] observations)
        {
            for (var i = 0; i < sensors.Length; i++)
            {
                var values = observations[i];
                if (sensors[i] is VectorSensor vector) vector.AddObservation(values);
                if (sensors[i] is ReplayImage image) image.Pixels = values;
                if (sensors[i] is BufferSensor buffer)
                {
                    for (int start = 0, size = Shapes[i][1]; start < values.Length; start += size)
                    {
                        buffer.AppendObservation(values.Skip(start).Take(size).ToArray());
                    }
                }
            }
        }
    }
}
