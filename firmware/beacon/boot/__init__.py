"""From power-on to a running application, and what to fall back on if that fails."""
