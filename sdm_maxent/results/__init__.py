"""What the commands make, as objects that can be plotted and saved as folders."""
