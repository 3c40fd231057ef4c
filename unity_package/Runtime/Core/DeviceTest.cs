using System;
using System.Collections.Generic;
using System.Linq;
using static System.FormattableString;

namespace MLAgentsBridge
{
    /// <summary>The decisions that `mla-adapt check --decisions` prints, and the verdict on their replay.</summary>
    public sealed class DeviceTest
    {
        const int Format = 1;

        /// <summary>With this as the Academy's InferenceSeed, a model that samples gets the expected noise.</summary>
        public readonly int Seed;

        public readonly int Continuous;
        public readonly int[] Branches;

        /// <summary>Each sensor's size, or rows and size, or channels, height and width.</summary>
        public readonly int[][] Sensors;

        /// <summary>The decisions of one step are one batch.</summary>
        public readonly List<List<TestDecision>> Steps;

        readonly bool usesNoise;

        public DeviceTest(Json data, bool deterministic)
        {
            if (data["format"].Whole != Format)
            {
                throw new FormatException("This package is older than mla-adapt. Update the package.");
            }
            Seed = data["seed"].Whole;
            Continuous = data["continuous"].Whole;
            Branches = Sizes(data["branches"]);
            Sensors = data["sensors"].Items.Select(Sizes).ToArray();
            usesNoise = data["samples"].IsTrue && !deterministic;
            var mode = deterministic ? "deterministic" : "plain";
            Steps = data["steps"].Items.ConvertAll(step => step.Items.ConvertAll(each => new TestDecision(each, mode)));
        }

        public int Agents => Steps.SelectMany(step => step).Max(decision => decision.Agent) + 1;

        static int[] Sizes(Json list) => list.Items.Select(size => size.Whole).ToArray();

        public (bool passed, string text) Verdict()
        {
            var all = Steps.SelectMany(step => step).ToList();
            var compared = all.FindAll(decision => decision.Expected?.Length > 0);
            if (compared.Count == 0)
            {
                return (false, "Nothing was compared, because the model has no repeatable actions for this setting " +
                    "of Deterministic Inference. Change that setting, or adapt the model and test the result.");
            }
            var missing = compared.Count(decision => decision.Received?.Length != decision.Expected.Length);
            if (missing > 0)
            {
                return (false, $"Failed: {missing} of {compared.Count} decisions gave no actions. See the Console.");
            }

            var errors = compared.SelectMany(decision => Enumerable.Range(0, Continuous).Select(i => Error(decision, i)));
            var largest = Continuous > 0 ? Invariant($" (largest error {errors.Max():0.0e+00})") : "";
            var wrong = compared.FindAll(decision => WrongAction(decision) >= 0);
            if (wrong.Count > 0)
            {
                var count = $"Failed: {wrong.Count} of {compared.Count} decisions are wrong{largest}. ";
                var mayBeNoise = usesNoise && wrong.Count > compared.Count / 4; // other noise changes many decisions
                return (false, count + Describe(wrong[0]) + (mayBeNoise ? NoiseHint : ""));
            }
            var ties = all.Count - compared.Count;
            return (true, $"Passed: all {compared.Count} decisions are right{largest}." +
                (ties > 0 ? $" {ties} more were not compared, because a rounding error can change them." : ""));
        }

        const string NoiseHint = " This model samples. If it passes with Deterministic Inference on, your release " +
            "of ML-Agents may only draw other random numbers than the test expects.";

        static double Error(TestDecision decision, int action)
        {
            var error = Math.Abs((double)decision.Received[action] - decision.Expected[action]);
            return double.IsNaN(error) ? double.PositiveInfinity : error;
        }

        static int WrongAction(TestDecision decision)
        {
            for (var i = 0; i < decision.Expected.Length; i++)
            {
                if (!(Error(decision, i) <= decision.Allowed[i])) return i;
            }
            return -1;
        }

        string Describe(TestDecision decision)
        {
            var i = WrongAction(decision);
            var action = i < Continuous ? $"continuous action {i}" : $"the choice in branch {i - Continuous}";
            return Invariant($"In the first, {action} is {decision.Received[i]:G6} instead of {decision.Expected[i]:G6}.");
        }
    }
}
