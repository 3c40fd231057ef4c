using Unity.MLAgents.Sensors;

namespace MLAgentsBridge
{
    /// <summary>Writes stored pixels as a camera sensor writes its own.</summary>
    sealed class ReplayImage : ISensor
    {
        // ML-Agents 2 counts height, width, channels. From 3.0 on, the channels come first.
        static readonly bool ChannelsFirst =
            ObservationSpec.Visual(1, 1, 1).DimensionProperties[0] == DimensionProperty.None;

        internal float[] Pixels;
        readonly int channels, height, width;
        readonly string name;

        internal ReplayImage(int channels, int height, int width, string name)
        {
            this.channels = channels;
            this.height = height;
            this.width = width;
            this.name = name;
        }

        public ObservationSpec GetObservationSpec() => ChannelsFirst
            ? ObservationSpec.Visual(channels, height, width)
            : ObservationSpec.Visual(height, width, channels);

        public int Write(ObservationWriter writer)
        {
            for (var i = 0; i < Pixels.Length; i++)
            {
                int channel = i / (height * width), row = i / width % height, column = i % width;
                if (ChannelsFirst) writer[channel, row, column] = Pixels[i];
                else writer[row, column, channel] = Pixels[i];
            }
            return Pixels.Length;
        }

        public string GetName() => name;
        public byte[] GetCompressedObservation() => null;
        public CompressionSpec GetCompressionSpec() => CompressionSpec.Default();
        public void Update() { }
        public void Reset() { }
    }
}
