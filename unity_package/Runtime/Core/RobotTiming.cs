using System;

namespace MLAgentsBridge
{
    /// <summary>A Fixed Timestep and a Decision Period.</summary>
    public struct RobotTiming
    {
        const float LongestTimestep = 0.005f; // walking robots fall at Unity's default
        const int LongestPeriod = 20; // the end of the Inspector's slider
        const double Tolerance = 0.005; // people write 1/60 as 0.0167

        public readonly float Timestep;
        public readonly int Period;

        public RobotTiming(float timestep, int period)
        {
            Timestep = timestep;
            Period = period;
        }

        double Rate => 1.0 / Timestep / Period;

        /// <summary>Keeps `timestep` if it is short enough and some period gives `rate` with it.</summary>
        public static RobotTiming For(float rate, float timestep)
        {
            var longest = Math.Min(timestep, LongestTimestep);
            var period = (int)Math.Ceiling((1 - Tolerance) / ((double)rate * longest));
            if (period > LongestPeriod && timestep < LongestTimestep)
            {
                return For(rate, LongestTimestep);
            }
            var kept = new RobotTiming(longest, period);
            return kept.Gives(rate) ? kept : new RobotTiming(1 / (rate * period), period);
        }

        /// <summary>Null if these settings give `rate`.</summary>
        public string Problem(float rate)
        {
            return Gives(rate) ? null : FormattableString.Invariant(
                $"The model must decide {rate:G4} times a second, but {this} give {Rate:G4}. Use {For(rate, Timestep)}.");
        }

        public override string ToString()
        {
            return FormattableString.Invariant($"Fixed Timestep {Timestep:G4} and Decision Period {Period}");
        }

        bool Gives(float rate) => Math.Abs(Rate - rate) <= Tolerance * rate;
    }
}
