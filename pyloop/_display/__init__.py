"""HTML and SVG, from which each part makes the display of its own records."""
