"""Updates by downlink: a model with its places, and settings. docs/updates.md describes them."""
