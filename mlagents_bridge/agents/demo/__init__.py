"""Read the .demo files that ML-Agents' Demonstration Recorder writes."""
