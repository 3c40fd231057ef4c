using System.Collections.Generic;
using System.Linq;
using System.Text.RegularExpressions;

namespace MLAgentsBridge
{
    /// <summary>The command lines of mla-adapt. No path in them can be taken for an option or a command.</summary>
    public static class Arguments
    {
        /// <summary>An option that is null or empty is left out.</summary>
        public static string[] Adapt(
            string policy, string model, string spec, string robot, string agent, string behavior)
        {
            var options = new Dictionary<string, string>
            {
                ["spec"] = Unquoted(spec), ["robot"] = Unquoted(robot), ["agent"] = agent, ["behavior"] = behavior,
            };
            return options.Where(option => !string.IsNullOrEmpty(option.Value))
                .Select(option => $"--{option.Key}={option.Value}")
                .Concat(new[] { "--json", "--", Unquoted(policy), model }).ToArray();
        }

        public static string[] Decisions(string model) => new[] { "check", "--json", "--decisions", "--", model };

        /// <summary>A path as the user pasted it. "Copy as path" in Windows puts quotes around it.</summary>
        public static string Unquoted(string typed) => Regex.Replace((typed ?? "").Trim(), "^\"(.*)\"$", "$1");

        /// <summary>For ProcessStartInfo.Arguments, since Unity 2019.4 has no ArgumentList.</summary>
        public static string Join(IEnumerable<string> words) => string.Join(" ", words.Select(Quote));

        // Backslashes are special only before a quote, which includes the closing one.
        static string Quote(string word) => "\"" + Regex.Replace(word, @"(\\*)(""|\z)", Escape) + "\"";

        static string Escape(Match match)
        {
            var backslashes = match.Groups[1].Value;
            return backslashes + backslashes + (match.Groups[2].Length > 0 ? "\\\"" : "");
        }
    }
}
