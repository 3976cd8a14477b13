"""A beacon that scans Wi-Fi. No other beacon loads this package."""
