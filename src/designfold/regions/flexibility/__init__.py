"""Flexibility analysis: how far the inputs can deviate from a setpoint, and the setpoint that maximizes this."""
