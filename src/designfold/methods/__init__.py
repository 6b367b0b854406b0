"""The search methods. Each is a function that passes designs to an evaluator and receives trials."""

from designfold.methods.registry import Evaluate, Method, load_method

__all__ = ["Evaluate", "Method", "load_method"]
