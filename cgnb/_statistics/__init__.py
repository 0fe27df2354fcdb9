"""All that training leaves behind. Statistics merge, scale and save themselves."""
