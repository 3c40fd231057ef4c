"""An adapted model as an agent, in Gymnasium or in Unity."""
