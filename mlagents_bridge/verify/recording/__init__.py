"""The check against a recording: the result must do what the policy did where it was trained."""
