"""The site's registers: its devices, gateways, places, plans, zones and rules."""
