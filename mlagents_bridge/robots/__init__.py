"""Turn a robot's file and a trainer's side files into the steps of an ordinary spec."""
