using System;
using System.Collections.Generic;
using System.Globalization;
using System.Linq;

namespace MLAgentsBridge
{
    public enum Severity { Note, Warning, Error }

    /// <summary>What a run of mla-adapt has to say to the user.</summary>
    public sealed class ToolReport
    {
        const int MostCharacters = 2000;

        public readonly List<(Severity severity, string text)> Messages = new List<(Severity, string)>();

        /// <summary>All that the tool printed, or null if it printed no report.</summary>
        public Json Data { get; private set; }

        public bool Ok => Messages.All(message => message.severity != Severity.Error);

        public static ToolReport Failure(string text)
        {
            var report = new ToolReport();
            report.Messages.Add((Severity.Error, text));
            return report;
        }

        public static ToolReport Read(int exitCode, string output, string errors)
        {
            try
            {
                var report = Read(Json.Parse(output));
                if (report.Ok == (exitCode == 0)) return report;
            }
            catch (FormatException)
            {
                // It is another program, or a release that lacks an option. Its own words are the best clue.
            }
            var said = (output + errors).Trim();
            return Failure(
                $"mla-adapt ended with status {exitCode} and gave no report. Check that the window names the right " +
                "program, and install the tool from the same download as this package.\n" +
                said.Substring(Math.Max(0, said.Length - MostCharacters)));
        }

        static ToolReport Read(Json data)
        {
            var report = new ToolReport { Data = data };
            var assumed = Texts(data, "assumed");
            var bakedIn = Texts(data, "baked_in");
            foreach (var finding in data["findings"].Items)
            {
                string level = finding["level"].Text, text = finding["message"].Text;
                var severity = level == "error" ? Severity.Error : level == "note" ? Severity.Note : Severity.Warning;
                if (severity == Severity.Note && assumed.Concat(bakedIn).Contains(text)) continue;
                report.Messages.Add((severity, $"[{finding["code"].Text}] {text}"));
            }
            var findings = report.Messages.OrderByDescending(message => message.severity).ToList();
            report.Messages.Clear();
            if (data["ok"].IsTrue && data.Has("out")) report.Messages.Add((Severity.Note, Summary(data)));
            report.AddList("Assumed. If one of these is untrue, the agent will act wrongly.", assumed);
            report.AddList("Baked in. Do not repeat these in C#.", bakedIn);
            report.Messages.AddRange(findings);
            return report;
        }

        static string Summary(Json data)
        {
            var error = data["largest_error"].Number.ToString("0.0e+00", CultureInfo.InvariantCulture);
            return $"Wrote {data["out"].Text}. It acts like the policy in {data["decisions_compared"].Whole} test " +
                (data["continuous"].Whole > 0 ? $"decisions (largest error {error})." : "decisions.");
        }

        static List<string> Texts(Json data, string key) =>
            data.Has(key) ? data[key].Items.ConvertAll(item => item.Text) : new List<string>();

        void AddList(string title, List<string> items)
        {
            if (items.Count > 0) Messages.Add((Severity.Note, title + "\n- " + string.Join("\n- ", items)));
        }
    }
}
