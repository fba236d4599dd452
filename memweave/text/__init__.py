"""Pure functions over text: decoding, keywords, sizes and safe display."""
