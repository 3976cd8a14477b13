"""Where devices were: their stays, their zones and their events."""
