"""What git knows of the memory."""
