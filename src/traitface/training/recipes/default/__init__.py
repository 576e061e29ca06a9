"""Rebuilding the model `default`: the stages that turn the trained face network into a model."""
