using System;
using System.Collections.Generic;
using System.ComponentModel;
using System.Diagnostics;
using System.IO;
using System.Text;
using System.Text.RegularExpressions;
using System.Threading.Tasks;

namespace MLAgentsBridge
{
    /// <summary>One run of mla-adapt, in the background and without a shell. Disposing of it stops the tool.</summary>
    public sealed class ToolRun : IDisposable
    {
        public const string Install =
            "To install it, open a Command Prompt in the mlagents_bridge folder and run:\n" +
            "python -m venv .venv\n" +
            ".venv\\Scripts\\python -m pip install .\n" +
            "Then choose .venv\\Scripts\\mla-adapt.exe in this window's Program field. " +
            "On Linux and macOS, use python3 and .venv/bin.";

        readonly Process process;

        /// <summary>Completes when the tool has ended. A tool that cannot start also gets a report.</summary>
        public Task<ToolReport> Report { get; }

        public ToolRun(string program, IEnumerable<string> arguments, string folder)
        {
            program = Arguments.Unquoted(program);
            try
            {
                process = Start(program, arguments, folder);
                Report = Task.Run(() => Finish());
            }
            catch (Exception error) when (error is Win32Exception || error is IOException || error is ArgumentException)
            {
                var text = $"\"{program}\" could not be started: {error.Message.Trim()}\n{Install}";
                Report = Task.FromResult(ToolReport.Failure(text));
            }
        }

        static Process Start(string program, IEnumerable<string> arguments, string folder)
        {
            if (program == "") throw new ArgumentException("The Program field is empty.");
            if (Regex.IsMatch(program, @"\.(bat|cmd)[. ]*$", RegexOptions.IgnoreCase))
            {
                throw new ArgumentException("It is a batch file, which would misread a path that has & or % in it.");
            }
            return Process.Start(new ProcessStartInfo(program, Arguments.Join(arguments))
            {
                WorkingDirectory = folder,
                UseShellExecute = false,
                CreateNoWindow = true,
                RedirectStandardOutput = true,
                RedirectStandardError = true,
                StandardOutputEncoding = Encoding.UTF8,
                StandardErrorEncoding = Encoding.UTF8,
                EnvironmentVariables = { ["PYTHONIOENCODING"] = "utf-8" },
            });
        }

        ToolReport Finish()
        {
            // Both streams are read at once, since the tool would wait for ever on a full one.
            var errors = Task.Run(() => process.StandardError.ReadToEnd());
            var output = process.StandardOutput.ReadToEnd();
            process.WaitForExit();
            return ToolReport.Read(process.ExitCode, output, errors.Result);
        }

        public void Dispose()
        {
            if (process == null) return;
            try
            {
                process.Kill();
            }
            catch (Exception error) when (error is InvalidOperationException || error is Win32Exception)
            {
                // It has already ended.
            }
            Report.ContinueWith(_ => process.Dispose());
        }
    }
}
