"""Writing the folder that turns a Raspberry Pi and a concentrator into one of the site's gateways."""
