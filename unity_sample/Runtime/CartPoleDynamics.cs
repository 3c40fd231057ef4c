using System;

namespace MLAgentsBridge.CartPole
{
    /// <summary>
    /// A pole hinged on a cart, with the constants of Gymnasium's CartPole-v1. It uses nothing from Unity: PhysX would
    /// move differently from the simulator that the policy was trained in.
    /// </summary>
    public sealed class CartPoleDynamics
    {
        public const double SecondsPerStep = 0.02;
        public const double TrackLimit = 2.4;
        public const double AngleLimit = 12 * Math.PI / 180;
        public const double PoleLength = 1.0;

        const double Gravity = 9.8;
        const double CartMass = 1.0;
        const double PoleMass = 0.1;
        const double Push = 10.0;

        /// <summary>Metres from the middle of the track, and radians from upright. Right is positive in both.</summary>
        public double Position, Velocity, Angle, AngularVelocity;

        public bool HasFailed => Math.Abs(Position) > TrackLimit || Math.Abs(Angle) > AngleLimit;

        /// <summary>Starts near rest. <paramref name="uniform"/> gives random numbers from 0 to 1.</summary>
        public void Reset(Func<double> uniform)
        {
            double Small() => (uniform() - 0.5) * 0.1;
            Position = Small();
            Velocity = Small();
            Angle = Small();
            AngularVelocity = Small();
        }

        public void Step(bool pushRight)
        {
            const double mass = CartMass + PoleMass;
            const double arm = PoleLength / 2;
            double sin = Math.Sin(Angle), cos = Math.Cos(Angle);

            double force = (pushRight ? Push : -Push) + PoleMass * arm * AngularVelocity * AngularVelocity * sin;
            double angularAcceleration =
                (mass * Gravity * sin - force * cos) / (arm * (4.0 / 3.0 * mass - PoleMass * cos * cos));
            double acceleration = (force - PoleMass * arm * angularAcceleration * cos) / mass;

            // Explicit Euler, as in training: positions move by the velocities from before this step.
            Position += Velocity * SecondsPerStep;
            Angle += AngularVelocity * SecondsPerStep;
            Velocity += acceleration * SecondsPerStep;
            AngularVelocity += angularAcceleration * SecondsPerStep;
        }
    }
}
