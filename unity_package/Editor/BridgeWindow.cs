using System;
using System.IO;
using Unity.MLAgents.Policies;
using UnityEditor;
using UnityEngine;

namespace MLAgentsBridge
{
    /// <summary>Adapts a policy for an agent, and tests the agent's model on its Inference Device.</summary>
    sealed class BridgeWindow : EditorWindow
    {
        const string ProgramKey = "MLAgentsBridge.Program";

        // The files are paths and not assets: a policy may lie outside the project, or fail Unity's import.
        [SerializeField] string policy = "", spec = "", robot = "";
        [SerializeField] BehaviorParameters agent;

        Vector2 scroll;
        ToolRun run;
        Action whenDone;
        ToolReport report = new ToolReport();

        static string Program
        {
            get => EditorPrefs.GetString(ProgramKey, "mla-adapt");
            set => EditorPrefs.SetString(ProgramKey, value);
        }

        [MenuItem("Window/ML-Agents Bridge")]
        static void Open() => GetWindow<BridgeWindow>("ML-Agents Bridge");

        [MenuItem("Assets/Adapt for ML-Agents...")]
        static void OpenForSelection()
        {
            var window = GetWindow<BridgeWindow>("ML-Agents Bridge");
            foreach (var guid in Selection.assetGUIDs)
            {
                var path = AssetDatabase.GUIDToAssetPath(guid);
                var prefab = path.EndsWith(".prefab") ? AssetDatabase.LoadAssetAtPath<GameObject>(path) : null;
                if (prefab != null) window.agent = prefab.GetComponentInChildren<BehaviorParameters>(true);
                else if (path != "Assets") window.policy = Path.GetFullPath(path);
            }
        }

        [MenuItem("CONTEXT/BehaviorParameters/Test on this device")]
        static void OpenAndTest(MenuCommand command)
        {
            var window = GetWindow<BridgeWindow>("ML-Agents Bridge");
            if (window.run != null) return;
            window.agent = (BehaviorParameters)command.context;
            window.Test();
        }

        void OnGUI()
        {
            using (new EditorGUI.DisabledScope(run != null))
            {
                PathField("Program", Program, path => Program = path);
                PathField("Policy", policy, path => policy = path);
                PathField("Spec (optional)", spec, path => spec = path);
                PathField("Robot file (optional)", robot, path => robot = path);
                agent = (BehaviorParameters)EditorGUILayout.ObjectField("Agent", agent, typeof(BehaviorParameters), true);
                Button("Adapt", policy.Trim() != "", Adapt);
                Button("Test on this device", agent != null, Test);
            }
            Button(run == null ? "Cancel" : "Cancel (mla-adapt is running)", run != null, Cancel);

            scroll = EditorGUILayout.BeginScrollView(scroll);
            foreach (var (severity, text) in report.Messages)
            {
                var type = severity == Severity.Error ? MessageType.Error : MessageType.Warning;
                EditorGUILayout.HelpBox(text, severity == Severity.Note ? MessageType.Info : type);
            }
            EditorGUILayout.EndScrollView();
            Button("Copy the messages", report.Messages.Count > 0, () =>
                EditorGUIUtility.systemCopyBuffer = string.Join("\n\n", report.Messages.ConvertAll(each => each.text)));
        }

        static void PathField(string label, string path, Action<string> set)
        {
            EditorGUILayout.BeginHorizontal();
            var typed = EditorGUILayout.TextField(label, path);
            if (typed != path) set(typed);
            Button("Browse", true, () =>
            {
                var chosen = EditorUtility.OpenFilePanel(label, "", "");
                if (chosen != "") set(chosen);
            }, GUILayout.ExpandWidth(false));
            EditorGUILayout.EndHorizontal();
        }

        static void Button(string label, bool enabled, Action press, params GUILayoutOption[] options)
        {
            using (new EditorGUI.DisabledScope(!enabled))
            {
                if (!GUILayout.Button(label, options)) return;
            }
            GUI.FocusControl(null); // A field that has the focus would keep its old text.
            press();
            GUIUtility.ExitGUI(); // A dialog spoils the layout that is under way.
        }

        void Adapt()
        {
            if (RefusesPlayMode()) return;
            var agentFile = agent == null ? "" : AgentAssets.SavedFile(agent);
            if (agentFile == null)
            {
                report = ToolReport.Failure("mla-adapt reads the agent from its file, and this agent is not saved. " +
                    "Save its scene, or choose its prefab from the Project window.");
                return;
            }
            var behavior = agent == null ? null : agent.BehaviorName;
            var model = EditorUtility.SaveFilePanelInProject("Save the adapted model", behavior ?? "Agent", "onnx", "");
            if (string.IsNullOrEmpty(model)) return;
            Launch(Arguments.Adapt(policy, Path.GetFullPath(model), spec, robot, agentFile, behavior), () =>
            {
                if (report.Ok) Import(model);
            });
        }

        void Import(string model)
        {
            AssetDatabase.ImportAsset(model, ImportAssetOptions.ForceUpdate);
            if (agent == null) Conclude((true, $"No agent is chosen. Drag {model} onto Behavior Parameters yourself."));
            else if (RefusesPlayMode()) Conclude((false, $"{model} was written, but not assigned."));
            else if (AgentAssets.Assign(agent, model)) Conclude((true, $"{agent.name} now uses {model}."));
            else Conclude((false, $"{model} was written, but Unity did not import it as a model. See the Console."));
        }

        void Test()
        {
            if (RefusesPlayMode()) return;
            var model = AgentAssets.ModelPath(agent);
            if (model == "")
            {
                report = ToolReport.Failure($"{agent.name} has no model. Adapt a policy for it first.");
                return;
            }
            Launch(Arguments.Decisions(Path.GetFullPath(model)), () =>
            {
                if (report.Data?.Has("decisions") != true || RefusesPlayMode()) Conclude((false, "Nothing was tested."));
                else if (agent == null || AgentAssets.ModelPath(agent) != model) Conclude((false, Changed));
                else Replay(model);
            });
        }

        const string Changed = "Nothing was tested, because the agent or its model has changed. Start the test again.";
        const string UseDefault = "Set Inference Device to Default, and test again.";

        void Replay(string model)
        {
            AssetDatabase.ImportAsset(model); // The file may have changed since Unity last looked.
            var (passed, text) = DeviceReplay.Run(agent, report.Data["decisions"]);
            var advice = !passed ? agent.InferenceDevice == InferenceDevice.Default ? "" : UseDefault
                : report.Ok ? "This tests the engine. It does not test your agent's sensors."
                : "The engine computes the model rightly, but the errors below still stand.";
            Conclude((passed && report.Ok, $"{model}, on the device {agent.InferenceDevice}\n{text}\n{advice}".Trim()));
        }

        // Changes that are made in Play mode are lost, and the test needs an Academy of its own.
        bool RefusesPlayMode()
        {
            if (!EditorApplication.isPlayingOrWillChangePlaymode) return false;
            report = ToolReport.Failure("Leave Play mode, and try again.");
            return true;
        }

        void Conclude((bool ok, string text) result) =>
            report.Messages.Insert(0, (result.ok ? Severity.Note : Severity.Error, result.text));

        void Launch(string[] arguments, Action then)
        {
            report = new ToolReport();
            run = new ToolRun(Program, arguments, Path.GetDirectoryName(Application.dataPath));
            whenDone = then;
        }

        void Update()
        {
            if (run == null || !run.Report.IsCompleted) return;
            var finished = run.Report;
            Cancel();
            Repaint();
            report = finished.Result;
            whenDone();
        }

        void Cancel()
        {
            run?.Dispose();
            run = null;
        }

        void OnDisable()
        {
            if (run != null) Debug.LogWarning("mla-adapt was stopped, because its window closed or scripts reloaded.");
            Cancel();
        }
    }
}
