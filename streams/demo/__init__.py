"""A simulated cluster: plain input messages for any span of time, with no I/O and no clock."""
