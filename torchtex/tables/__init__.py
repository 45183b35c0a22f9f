"""Tables of texture: a row of named numbers for each image or region."""
