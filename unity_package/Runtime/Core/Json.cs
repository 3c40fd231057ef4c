using System;
using System.Collections.Generic;
using System.Globalization;
using System.Text.RegularExpressions;

namespace MLAgentsBridge
{
    /// <summary>A value in what mla-adapt prints. Anything unexpected throws a FormatException.</summary>
    public sealed class Json
    {
        const int MostDepth = 32;
        static readonly Regex Token = new Regex(@"\G\s*(""(?>[^""\\]+|\\.)*""|[-+.\w]+|\S)");

        readonly object value;

        Json(object value) => this.value = value;

        public string Text => As<string>();
        public bool IsTrue => As<bool>();
        public double Number => As<double>();
        public int Whole => (int)Number;
        public List<Json> Items => As<List<Json>>();
        public Json this[string key] => Has(key) ? Fields[key] : throw new FormatException($"\"{key}\" is missing.");
        public bool Has(string key) => Fields.ContainsKey(key);

        Dictionary<string, Json> Fields => As<Dictionary<string, Json>>();
        T As<T>() => value is T typed ? typed : throw new FormatException("A value is of the wrong kind.");

        public static Json Parse(string text)
        {
            var tokens = new Queue<string>();
            for (var match = Token.Match(text); match.Success; match = match.NextMatch())
            {
                tokens.Enqueue(match.Groups[1].Value);
            }
            var json = new Json(Read(tokens, 0));
            return tokens.Count == 0 ? json : throw new FormatException("There is text after the end.");
        }

        static object Read(Queue<string> tokens, int depth)
        {
            if (tokens.Count == 0 || depth > MostDepth) throw new FormatException("A value is not complete.");
            var token = tokens.Dequeue();
            if (token == "[")
            {
                var items = new List<Json>();
                while (Continues(tokens, "]", items.Count)) items.Add(new Json(Read(tokens, depth + 1)));
                return items;
            }
            if (token != "{") return Scalar(token);

            var fields = new Dictionary<string, Json>();
            while (Continues(tokens, "}", fields.Count))
            {
                var key = new Json(Read(tokens, depth + 1)).Text;
                if (!Take(tokens, ":")) throw new FormatException("A colon is missing.");
                fields[key] = new Json(Read(tokens, depth + 1));
            }
            return fields;
        }

        static bool Continues(Queue<string> tokens, string end, int count)
        {
            if (Take(tokens, end)) return false;
            return count == 0 || Take(tokens, ",") ? true : throw new FormatException("A comma is missing.");
        }

        static bool Take(Queue<string> tokens, string token)
        {
            if (tokens.Count == 0 || tokens.Peek() != token) return false;
            tokens.Dequeue();
            return true;
        }

        static object Scalar(string token)
        {
            if (token == "null") return null;
            if (token == "true" || token == "false") return token == "true";
            if (double.TryParse(token, NumberStyles.Float, CultureInfo.InvariantCulture, out var number)) return number;
            if (token.Length < 2 || token[0] != '"') throw new FormatException($"{token} is not a value.");
            try
            {
                return Regex.Unescape(token.Substring(1, token.Length - 2)); // It knows all of JSON's escapes.
            }
            catch (ArgumentException error)
            {
                throw new FormatException(error.Message);
            }
        }
    }
}
