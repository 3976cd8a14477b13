"""Tables in CSV files and workbooks: of messages, devices, gateways and visits."""
