"""Where each device is now."""
