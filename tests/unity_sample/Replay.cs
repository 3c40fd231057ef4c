using System;
using System.Globalization;
using MLAgentsBridge.CartPole;

// Reads "reset" with four numbers from 0 to 1, or an action, from each line. Prints the state after it.
static class Replay
{
    static void Main()
    {
        CultureInfo.CurrentCulture = CultureInfo.InvariantCulture;
        var cart = new CartPoleDynamics();
        for (var line = Console.ReadLine(); line != null; line = Console.ReadLine())
        {
            var words = line.Split(' ');
            var next = 1;
            if (words[0] == "reset")
            {
                cart.Reset(() => double.Parse(words[next++]));
            }
            else
            {
                cart.Step(pushRight: words[0] == "1");
            }
            var failed = cart.HasFailed ? 1 : 0;
            Console.WriteLine($"{cart.Position:R} {cart.Velocity:R} {cart.Angle:R} {cart.AngularVelocity:R} {failed}");
        }
    }
}
