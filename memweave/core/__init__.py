"""The values, limits and checks that all other folders share."""
