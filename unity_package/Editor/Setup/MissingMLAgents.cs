// package.json does not depend on ML-Agents. Release 2.0.1 would bring Barracuda, and in a project that has Sentis
// Unity would then import no ONNX file at all. So the rest of the package is compiled only once ML-Agents is there.
#if !BRIDGE_HAS_ML_AGENTS
using UnityEditor;
using UnityEngine;

namespace MLAgentsBridge
{
    static class MissingMLAgents
    {
        [InitializeOnLoadMethod]
        static void Warn()
        {
            Debug.LogWarning(
                "ML-Agents Bridge is turned off, because this project does not have ML-Agents 2.0.1 or newer. " +
                "Open the Package Manager, choose Unity Registry, and install ML Agents.");
        }
    }
}
#endif
