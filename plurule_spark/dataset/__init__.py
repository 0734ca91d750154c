"""What the three jobs share about instances: options, splits, prompts, clusters, images and flaws."""
