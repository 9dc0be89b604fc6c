"""The messages that kubetide reads and publishes; the source of schemas/."""
