"""What a node costs by the hour. One model serves costs, savings and scale-ups."""
