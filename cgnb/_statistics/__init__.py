"""The sufficient statistics that training leaves behind. They can be merged, subtracted, scaled and saved."""
