using System.Collections.Generic;
using System.Linq;
using System.Text.RegularExpressions;

namespace MLAgentsBridge
{
    /// <summary>Joins arguments for ProcessStartInfo.Arguments, since Unity 2019.4 has no ArgumentList.</summary>
    public static class Arguments
    {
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
