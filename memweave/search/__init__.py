"""Answer a query. `pipeline` shows the steps in order."""
