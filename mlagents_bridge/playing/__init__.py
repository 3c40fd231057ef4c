"""An adapted model as an agent, in Gymnasium or in a running Unity scene."""
