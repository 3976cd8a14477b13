"""The register of beacons and other devices."""

from chirpfix.site.registers.devices.device import Device, checked_type
from chirpfix.site.registers.devices.register import Devices
from chirpfix.site.registers.devices.registration import NO_JOIN_EUI
from chirpfix.site.registers.devices.reported import number_devices

__all__ = ["NO_JOIN_EUI", "Device", "Devices", "checked_type", "number_devices"]
