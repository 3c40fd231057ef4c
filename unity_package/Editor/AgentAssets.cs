using System.IO;
using Unity.MLAgents.Policies;
using UnityEditor;
using UnityEditor.SceneManagement;
using UnityEngine;

namespace MLAgentsBridge
{
    /// <summary>The files behind an agent. The type of a model differs between engines, so it is an Object here.</summary>
    static class AgentAssets
    {
        /// <summary>The prefab or scene that mla-adapt can read the agent from, or null if it is not saved.</summary>
        public static string SavedFile(BehaviorParameters agent)
        {
            if (EditorUtility.IsPersistent(agent))
            {
                AssetDatabase.SaveAssets();
                return Path.GetFullPath(AssetDatabase.GetAssetPath(agent));
            }
            var scene = agent.gameObject.scene;
            if (EditorSceneManager.IsPreviewScene(scene)) return null; // Prefab Mode
            if (scene.isDirty) EditorSceneManager.SaveModifiedScenesIfUserWantsTo(new[] { scene });
            return scene.isDirty || string.IsNullOrEmpty(scene.path) ? null : Path.GetFullPath(scene.path);
        }

        /// <summary>The asset path of the agent's model, or "" if it has none.</summary>
        public static string ModelPath(BehaviorParameters agent)
        {
            var model = ModelField(agent).objectReferenceValue;
            return model == null ? "" : AssetDatabase.GetAssetPath(model);
        }

        /// <summary>False if Unity has not imported the file as a model. The agent then keeps the one it has.</summary>
        public static bool Assign(BehaviorParameters agent, string path)
        {
            var type = typeof(BehaviorParameters).GetProperty("Model").PropertyType;
            var model = AssetDatabase.LoadAssetAtPath(path, type);
            if (model == null) return false;
            var field = ModelField(agent);
            field.objectReferenceValue = model;
            field.serializedObject.ApplyModifiedProperties();
            if (EditorUtility.IsPersistent(agent)) AssetDatabase.SaveAssets();
            return true;
        }

        static SerializedProperty ModelField(Object agent) => new SerializedObject(agent).FindProperty("m_Model");
    }
}
