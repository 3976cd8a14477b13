"""The JSON of network servers, live or saved."""
