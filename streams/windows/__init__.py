"""Rolling windows of usage, which samples fill in any order."""
