"""The theme, panel layout, encodings and interval layers that the charts share."""
