"""Write the C# agent for a model."""
