"""Telling the two kinds of fingerprint apart. In tables and models an anchor stands where a gateway would."""

from chirpfix.core.errors import ChirpfixError
from chirpfix.core.messages import Messages, gateway_key

ANCHOR_PREFIX = "anchor:"  # so that an anchor never passes for the gateway of the same name


def is_anchor(name: str) -> bool:
    return gateway_key(name).startswith(ANCHOR_PREFIX)


def are_of_anchors(messages: Messages) -> bool:
    """A mixture is refused."""
    kinds = set(map(is_anchor, messages.gateways))
    if len(kinds) > 1:
        raise ChirpfixError("These messages mix gateways and anchors. A model is of one kind or the other.")
    return True in kinds
