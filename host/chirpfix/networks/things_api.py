"""The HTTP API of The Things Stack v3, for one application."""

import asyncio
import itertools
import re
from collections.abc import AsyncIterator
from datetime import UTC, datetime
from typing import Any

import httpx
import orjson

from chirpfix.core.errors import ChirpfixError
from chirpfix.networks.options import THINGS_ID, NetworkOptions

PAGE = 1000
_MAX_RESPONSE_BYTES = 64 << 20
_TIMEOUT_S = 20
_RATE_LIMIT_TRIES = 4
_CAUSES = {
    401: "the API key is not valid",
    403: "the API key lacks the right to do this",
    404: "no such application, device or service",
}


class Refused(ChirpfixError):
    """The server refused a request, and trying again would not help."""


class ThingsApi:
    def __init__(self, options: NetworkOptions, application: str, key: str) -> None:
        if not re.fullmatch(rf"{THINGS_ID}(@{THINGS_ID})?", application):
            raise ChirpfixError(
                "The Things Stack needs --application: its ID, such as my-beacons or my-beacons@ttn"
            )
        if not re.fullmatch(r"[!-~]+", key):
            raise ChirpfixError("the API key is missing, or has spaces or other characters that no key has")
        self.application = application.partition("@")[0]
        self._url = options.api or f"https://{options.server}"
        # In the hosted networks only the European cluster keeps the registry.
        self._registry_url = re.sub(r"\w+(?=\.cloud\.thethings\.(network|industries)$)", "eu1", self._url)
        self._client = httpx.AsyncClient(
            headers={"Authorization": f"Bearer {key}"}, verify=options.tls(), timeout=_TIMEOUT_S
        )

    async def rights(self) -> set[str]:
        return set((await self._from_registry("rights")).get("rights", ()))

    async def device_euis(self) -> set[str]:
        euis: set[str] = set()
        for page in itertools.count(1):
            devices = (await self._from_registry("devices", limit=PAGE, page=page)).get("end_devices", ())
            euis.update(device["ids"].get("dev_eui", "").lower() for device in devices)
            if len(devices) < PAGE:
                break
        return euis

    async def replace_downlinks(self, device_id: str, body: bytes) -> None:
        url = f"{self._url}/api/v3/as/applications/{self.application}/devices/{device_id}/down/replace"
        await self._request("POST", url, content=body, headers={"Content-Type": "application/json"})

    async def stored_uplinks(self, since: float) -> AsyncIterator[bytes]:
        """The Storage Integration's messages, oldest first."""
        url = f"{self._url}/api/v3/as/applications/{self.application}/packages/storage/uplink_message"
        after = datetime.fromtimestamp(max(since, 0), UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
        query = {"after": after, "order": "received_at", "limit": str(PAGE)}
        while True:
            body, headers = await self._request(
                "GET", url, params=query, headers={"Accept": "text/event-stream"}
            )
            lines = [line for line in body.splitlines() if line.strip()]
            for line in lines:
                if line.startswith(b'{"error"'):  # a stream that fails has already said 200
                    raise ChirpfixError(f"{url}: the server broke off its answer")
                yield line
            token = headers.get("X-Continuation-Token")
            if not lines or not token or token == query.get("continuation_token"):
                return
            query = {"continuation_token": token}

    async def close(self) -> None:
        await self._client.aclose()

    async def _from_registry(self, path: str, **query: int) -> dict[str, Any]:
        url = f"{self._registry_url}/api/v3/applications/{self.application}/{path}"
        body, _ = await self._request("GET", url, params=query)
        try:
            return dict(orjson.loads(body))
        except (ValueError, TypeError):
            raise Refused(f"{url}: the answer is not that of The Things Stack") from None

    async def _request(self, method: str, url: str, **details: Any) -> tuple[bytes, httpx.Headers]:
        for _ in range(_RATE_LIMIT_TRIES):
            body = bytearray()
            try:
                async with self._client.stream(method, url, **details) as response:
                    async for chunk in response.aiter_bytes():
                        body += chunk
                        if len(body) > _MAX_RESPONSE_BYTES:
                            raise Refused(f"{url}: the answer is larger than {_MAX_RESPONSE_BYTES >> 20} MB")
            except httpx.HTTPError as error:
                raise ChirpfixError(f"{url}: {str(error) or type(error).__name__}") from None
            status = response.status_code
            if response.is_success:
                return bytes(body), response.headers
            if status != httpx.codes.TOO_MANY_REQUESTS:
                kind = ChirpfixError if response.is_server_error and status != 501 else Refused
                raise kind(f"{url}: {_CAUSES.get(status, response.reason_phrase)} (HTTP {status})")
            wait = response.headers.get("X-Rate-Limit-Retry", "")
            await asyncio.sleep(min(int(wait), 60) if wait.isdecimal() else 1)
        raise ChirpfixError(f"{url}: too many requests (HTTP 429)")
