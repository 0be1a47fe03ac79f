"""Learn Laplacian features, and compute exact ones to check them. Nothing here touches a file."""
