"""What following the advice would take off the bill."""
