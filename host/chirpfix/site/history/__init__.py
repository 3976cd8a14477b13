"""What is derived from the stored messages: stays, events and each device's state."""
