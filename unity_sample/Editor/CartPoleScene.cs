using Unity.MLAgents.Actuators;
using Unity.MLAgents.Policies;
using UnityEditor;
using UnityEditor.SceneManagement;
using UnityEngine;

namespace MLAgentsBridge.CartPole
{
    /// <summary>Builds the scene in code, because a saved scene would be tied to one version of Unity.</summary>
    static class CartPoleScene
    {
        const string ModelPath = "Packages/com.mlagents-bridge.cartpole/Models/CartPole.onnx";
        const int Columns = 2;
        const int Rows = 3;

        [MenuItem("Tools/ML-Agents Bridge/Create CartPole Scene")]
        static void Create()
        {
            if (EditorApplication.isPlaying || !EditorSceneManager.SaveCurrentModifiedScenesIfUserWantsTo())
            {
                return;
            }
            var scene = EditorSceneManager.NewScene(NewSceneSetup.DefaultGameObjects, NewSceneMode.Single);
            Camera.main.transform.position = new Vector3(0f, Rows - 0.5f, -8f);

            var model = AssetDatabase.LoadMainAssetAtPath(ModelPath);
            var agents = new Object[Columns * Rows];
            for (var i = 0; i < agents.Length; i++)
            {
                var place = new Vector3((i % Columns - (Columns - 1) / 2f) * 6f, i / Columns * 2f, 0f);
                agents[i] = CreateAgent($"CartPole {i + 1}", place, model);
            }
            Selection.objects = agents;
            EditorSceneManager.MarkSceneDirty(scene);
        }

        static GameObject CreateAgent(string name, Vector3 place, Object model)
        {
            var root = new GameObject(name);
            root.transform.position = place;
            AddBehaviorParameters(root, model);

            var agent = root.AddComponent<CartPoleAgent>();
            agent.cart = Attach(new GameObject("Cart"), root.transform, Vector3.zero);
            agent.hinge = Attach(new GameObject("Hinge"), agent.cart, new Vector3(0f, 0.15f, 0f));

            const float track = 2f * (float)CartPoleDynamics.TrackLimit;
            const float pole = (float)CartPoleDynamics.PoleLength;
            AddBox("Track", root.transform, new Vector3(0f, -0.175f, 0f), new Vector3(track, 0.05f, 0.5f));
            AddBox("Body", agent.cart, Vector3.zero, new Vector3(0.5f, 0.3f, 0.3f));
            AddBox("Pole", agent.hinge, new Vector3(0f, pole / 2f, 0f), new Vector3(0.06f, pole, 0.06f));
            return root;
        }

        static void AddBehaviorParameters(GameObject root, Object model)
        {
            var behavior = root.AddComponent<BehaviorParameters>();
            behavior.BehaviorName = "CartPole";
            behavior.BrainParameters.VectorObservationSize = CartPoleAgent.ObservationSize;
            behavior.BrainParameters.ActionSpec = ActionSpec.MakeDiscrete(CartPoleAgent.ActionCount);

            // The Model property is an NNModel in ML-Agents 2, and a ModelAsset from a different package in each of
            // 3 and 4. The serialized field has the same name in all of them.
            var serialized = new SerializedObject(behavior);
            var field = serialized.FindProperty("m_Model");
            field.objectReferenceValue = model;
            serialized.ApplyModifiedPropertiesWithoutUndo();
            if (field.objectReferenceValue == null)
            {
                Debug.LogWarning($"{ModelPath} was not imported as a model. Drag one onto Behavior Parameters.", root);
            }
        }

        static void AddBox(string name, Transform parent, Vector3 place, Vector3 size)
        {
            var box = GameObject.CreatePrimitive(PrimitiveType.Cube);
            box.name = name;
            Attach(box, parent, place).localScale = size;
        }

        static Transform Attach(GameObject child, Transform parent, Vector3 place)
        {
            child.transform.SetParent(parent, false);
            child.transform.localPosition = place;
            return child.transform;
        }
    }
}
