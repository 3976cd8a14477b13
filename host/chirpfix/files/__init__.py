"""Tables, visits, tracks, TOML and downloads in; CSV out."""
