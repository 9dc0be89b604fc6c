"""Who pays for each hour."""
