// Drives the Editor's logic for test_tool.py and test_device_test.py. Reads one JSON request, and prints lines.
using System;
using System.Globalization;
using System.Linq;
using MLAgentsBridge;

static class ToolDriver
{
    static void Main()
    {
        // Unity runs in the user's culture, which may write 0,5.
        var culture = (CultureInfo)CultureInfo.InvariantCulture.Clone();
        culture.NumberFormat.NumberDecimalSeparator = ",";
        culture.NumberFormat.NumberGroupSeparator = ".";
        CultureInfo.DefaultThreadCurrentCulture = CultureInfo.CurrentCulture = culture;

        var request = Json.Parse(Console.In.ReadToEnd());
        if (request.Has("program")) Run(request);
        if (request.Has("outputs")) request["outputs"].Items.ForEach(each => Say(ToolReport.Read(0, each.Text, "").Ok));
        if (request.Has("received")) Judge(request);
        if (request.Has("seed"))
        {
            var random = new Random(request["seed"].Whole);
            for (var i = 0; i < 200; i++) Say(random.NextDouble().ToString("R", CultureInfo.InvariantCulture));
        }
    }

    static void Run(Json request)
    {
        var words = request["words"].Items.Select(word => word.Text).ToArray();
        if (request.Has("adapt")) words = Arguments.Adapt(words[0], words[1], words[2], words[3], words[4], words[5]);
        if (request.Has("test")) words = Arguments.Decisions(words[0]);
        var run = new ToolRun(request["program"].Text, words, request["folder"].Text);
        if (request.Has("cancel"))
        {
            Say(run.Report.IsCompleted);
            run.Dispose();
        }
        var report = run.Report.Result;
        run.Dispose();
        foreach (var (severity, text) in report.Messages) Say($"{severity}: {text}");
        if (report.Data?.Has("decisions") == true) Say(new DeviceTest(report.Data["decisions"], false).Verdict().text);
    }

    static void Judge(Json request)
    {
        var test = new DeviceTest(request["decisions"], request["deterministic"].IsTrue);
        foreach (var (decision, row) in test.Steps.SelectMany(step => step).Zip(request["received"].Items, ValueTuple.Create))
        {
            decision.Received = row.Items.Select(value => (float)value.Number).ToArray();
        }
        Say(test.Verdict().passed);
        Say(test.Verdict().text);
    }

    // As JSON, so that the console's encoding plays no part.
    static void Say(object value) =>
        Console.WriteLine("\"" + string.Concat(value.ToString().Select(letter => $"\\u{(int)letter:x4}")) + "\"");
}
