"""The worker: Faust agents, tables and checkpoints around the engine."""
