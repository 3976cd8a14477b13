"""LoRaWAN 1.0.4, class A, without I/O.

The beacon and the built-in server both use `crypto`, `frames`, `commands`, `airtime` and `regions`.
The rest is the device's MAC.

A server for our beacons must answer `commands.LINK_CHECK`: a beacon whose checks go unanswered joins again.
"""
