"""A site has a survey and a model for each mode: of uplinks as gateways heard them, and of anchors' pings."""

import logging
from typing import Any

from chirpfix.core.errors import ChirpfixError
from chirpfix.core.messages import Messages
from chirpfix.site import Site
from chirpfix.site.fingerprints import has_fingerprints, read_fingerprints
from chirpfix.site.roles import anchor_numbers

log = logging.getLogger(__name__)


def means_listen(site: Site, mode: str | None) -> bool:
    """Without a `mode`, that is so if the site has no other survey."""
    if mode or not has_fingerprints(site):
        return mode == "listen"
    if labelled := site.has_labels():
        log.warning("Using the survey by uplinks. `--mode listen` takes the one that was pulled.")
    return not labelled


def site_survey(site: Site, listen: bool) -> tuple[Messages, dict[str, Any]]:
    """The labelled messages of one mode, and the options that training on them needs."""
    survey = read_fingerprints(site) if listen else site.messages(labelled_only=True)
    if not len(survey):
        raise ChirpfixError(
            "No fingerprints have been pulled yet. Survey in listen mode, and run `chirpfix beacon pull`."
            if listen
            else "No message has a label yet. Survey some places, or use `chirpfix import` or `label`."
        )
    sources = anchor_numbers(site) if listen else site.gateway_numbers()
    return survey, {"gateway_numbers": sources, "place_numbers": site.place_numbers()}
