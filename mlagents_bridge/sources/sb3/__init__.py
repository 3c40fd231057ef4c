"""Stable-Baselines3 and sb3-contrib: zips and live models."""
