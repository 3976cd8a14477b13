"""Setting up hardware: flashing beacons, and writing the folder for a gateway's Raspberry Pi."""
