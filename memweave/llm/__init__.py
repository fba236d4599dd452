"""Language models, and the servers that they and remote embedding models run on."""
