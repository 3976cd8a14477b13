"""The way of an uplink through the service. `pipeline` lists its steps."""
