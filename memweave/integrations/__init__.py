"""The memory for agent frameworks: function-calling tools, and a LangGraph store."""
