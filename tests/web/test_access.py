"""Who may look, survey and change, by the site's shared tokens and by named ones."""

import asyncio
import json
import logging
import os
import pty
import re
import subprocess
import sys

import httpx
import pytest

from chirpfix.core.errors import ChirpfixError
from chirpfix.site.backup import back_up, restore
from tests.service.rig import START, Beacon, asynchronous, bearer, chirpstack_event, running

SURVEY_ROUTES = {
    "POST /api/survey/start",
    "POST /api/survey/stop",
    "PUT /api/visits",
    "POST /api/places",
    "PUT /api/places/1",
    "POST /api/gateways",
    "POST /api/plans",
    "PUT /api/plans/1",
    "PUT /api/plans/1/image",
}


async def routes_of(rig):
    paths = (await rig.http.get("/openapi.json")).json()["paths"]
    return {f"{method.upper()} {re.sub(r'{.*?}', '1', path)}" for path in paths for method in paths[path]}


@asynchronous
async def test_no_route_answers_without_a_token_even_on_this_machine(hooked):
    """A proxy on this machine that adds no header sends just such requests."""
    async with running(hooked) as rig, httpx.AsyncClient(base_url=rig.http.base_url, trust_env=False) as bare:
        routes = await routes_of(rig)
        refused = [await bare.request(*route.split()) for route in routes]
        refused += [
            await bare.get("/openapi.json", headers=bearer("wrong")),
            await bare.get("/api/devices?token=%C3%BC"),
        ]
        assert len(routes) > 40 and {response.status_code for response in refused} == {401}
        assert (await bare.get("/")).is_success and (await bare.get("/static/main.js")).is_success
        assert (await bare.get("/api/devices", params={"token": hooked.token})).json() == []
        assert (await rig.get("health"))["drops"] == {"unauthorised_request": len(refused)}


@asynchronous
async def test_each_role_changes_what_it_may_and_the_log_names_who_did(hooked, caplog):
    caplog.set_level(logging.INFO, "chirpfix")
    async with running(hooked) as rig:
        named = {role: hooked.tokens.add(f"Zoë {role}", role) for role in ("read", "survey", "admin")}
        changing = {route for route in await routes_of(rig) if not route.startswith("GET")}
        assert len(changing) > 20

        async def allowed(token):
            assert (await rig.http.get("/api/devices", headers=bearer(token))).json() == []
            answers = {
                each: await rig.http.request(*each.split(), headers=bearer(token)) for each in changing
            }
            return {route for route, answer in answers.items() if answer.status_code != 403}

        assert await allowed(hooked.read_token) == await allowed(named["read"]) == {"POST /api/locate"}
        assert await allowed(named["survey"]) == SURVEY_ROUTES | {"POST /api/locate"}
        for role, token in [*named.items(), ("read", hooked.read_token), ("admin", hooked.token)]:
            access = (await rig.http.get("/api/access", headers=bearer(token))).json()
            assert access["role"] == role

        await rig.http.post(
            f"/api/places?token={named['survey']}", json={"path": "Hall"}, headers={"authorization": ""}
        )
        hall = hooked.places.find("Hall").number
        await rig.http.delete(f"/api/places/{hall}", headers=bearer(named["admin"]))
    assert [record.message for record in caplog.records if record.name == "chirpfix.web.guard"] == [
        "Zoë survey: POST /api/places",
        f"Zoë admin: DELETE /api/places/{hall}",
    ]


@asynchronous
async def test_removing_a_token_ends_its_streams_and_no_others(site):
    beacon, leaver, stayer = (
        Beacon(site, "parcel"),
        site.tokens.add("Jo", "read"),
        site.tokens.add("Al", "read"),
    )
    async with (
        running(site) as rig,
        rig.http.stream("GET", "/api/stream", headers=bearer(leaver)) as positions,
        rig.http.stream("GET", "/api/events/stream", headers=bearer(leaver)) as events,
        rig.http.stream("GET", "/api/stream", headers=bearer(stayer)) as other,
    ):
        assert positions.is_success and events.is_success
        site.tokens.remove("JO")
        assert (await rig.http.get("/api/devices", headers=bearer(leaver))).status_code == 401
        await asyncio.gather(positions.aread(), events.aread())
        await rig.send(beacon)
        assert '"parcel"' in await anext(line async for line in other.aiter_lines() if "data" in line)

        site.tokens.path.write_text("damaged")
        assert (await rig.http.get("/api/devices", headers=bearer(stayer))).status_code == 401
        assert await rig.get("devices")


def test_a_token_is_stored_hashed_under_one_name_and_restored_only_on_request(site, tmp_path, caplog):
    token = site.tokens.add(" Maria ", "survey")
    with pytest.raises(ChirpfixError, match="Maria has a token already"):
        site.tokens.add("MARIA", "admin")
    with pytest.raises(ChirpfixError, match="no token named 'Mario'"):
        site.tokens.remove("Mario")
    assert not any(token.encode() in file.read_bytes() for file in site.folder.iterdir())
    back_up(site, tmp_path / "site.backup")
    with restore(tmp_path / "site.backup", tmp_path / "moved", with_tokens=True) as moved:
        assert moved.tokens.all() == site.tokens.all() != []
        assert (moved.token, moved.secret("webhook_token")) == (site.token, None)
    with restore(tmp_path / "site.backup", tmp_path / "restored") as restored:
        assert restored.tokens.all() == [] and "Maria (survey)" in caplog.text


@asynchronous
async def test_after_a_restore_the_old_shared_tokens_open_only_the_webhook(hooked, tmp_path):
    old_tokens = hooked.token, hooked.read_token
    event = chirpstack_event([("roof", -90, 5)], START, 1, "tag", "00000000000000aa")
    back_up(hooked, tmp_path / "site.backup")
    with restore(tmp_path / "site.backup", tmp_path / "restored") as restored:
        async with running(restored) as rig:
            answers = [
                (await rig.http.request(method, path, json=event, headers=bearer(token))).is_success
                for token in old_tokens
                for method, path in (("POST", "/api/webhook?event=up"), ("GET", "/api/devices"))
            ]
            assert answers == [True, False, False, False]
            await rig.service.settle()
            assert [each["device"] for each in await rig.get("devices")] == ["tag"]


def test_serve_and_token_add_print_links_that_open(site, cli):
    ours, theirs = pty.openpty()
    command = [sys.executable, "-m", "chirpfix", "serve", "--udp", "127.0.0.1:0", "--http", ":0"]
    server = subprocess.Popen(command, cwd=site.folder, stdout=theirs, stderr=subprocess.PIPE, text=True)
    os.close(theirs)

    def access(printed):
        url, token = re.search(r"(http://\S+)/#token=(\S+)", printed).groups()
        return httpx.get(f"{url}/api/access", headers=bearer(token), timeout=60, trust_env=False)

    with os.fdopen(ours) as terminal, server:
        try:
            assert access(terminal.readline()).json()["role"] == "admin"
            link = cli("token", "add", "Maria", "--role", "survey", cwd=site.folder).stdout
            assert access(link).json()["role"] == "survey"
            (listed,) = json.loads(cli("token", "list", "--json", cwd=site.folder).stdout)
            assert (listed["name"], listed["role"]) == ("Maria", "survey")
            cli("token", "remove", "maria", cwd=site.folder)
            assert access(link).status_code == 401
        finally:
            server.terminate()
        assert site.token not in server.stderr.read()
