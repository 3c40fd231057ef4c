using System;

namespace MLAgentsBridge
{
    /// <summary>A vector that needs no Unity.</summary>
    public struct Triple
    {
        public readonly float X, Y, Z;

        public Triple(float x, float y, float z)
        {
            X = x;
            Y = y;
            Z = z;
        }

        public float Length => (float)Math.Sqrt(Dot(this));

        public float Dot(Triple other) => X * other.X + Y * other.Y + Z * other.Z;

        public static Triple operator *(float factor, Triple v) => new Triple(factor * v.X, factor * v.Y, factor * v.Z);
    }
}
