"""Models. Each one's library is imported only when that model is used."""
