"""Sending a model from the page, and the routes behind it. The beacons' statuses are made up here."""

from playwright.async_api import expect

from benchmarks.fleet_update import shifted
from chirpfix.core.updates import Status
from chirpfix.model.model_file import model_id, read_model, write_model
from chirpfix_core import updates
from tests.service.rig import asynchronous, install_model, running
from tests.updates.rig import OLD_MODEL, register
from tests.web.page.browser import PHONE, browsing


@asynchronous
async def test_sending_a_model_from_the_page(site):
    install_model(site)
    parcel, cart = register(site, "<b>parcel</b>"), register(site, "cart")
    register(site, "old", takes_updates=False)
    async with running(site) as rig, browsing(rig, PHONE, fragment="#train") as (phone,):
        send = phone.page.get_by_role("button", name="Send over the air")
        await phone.sees("2 OF 3 BEACONS UP TO DATE")
        await phone.sees("Flash it over USB once", ".updates")
        await expect(send).to_have_count(0)

        table, card = read_model(site.model_path)
        write_model(site.model_path, shifted(table), card)
        await phone.sees("0 OF 3 BEACONS UP TO DATE")
        site.configure(network="ttn")
        await send.click()
        await phone.sees("The Things Network allows a beacon 10 downlinks a day", ".updates")
        site.configure(network="builtin")
        await send.click()
        await phone.press("Stop sending")
        await send.click()
        await phone.sees("waiting", ".updates")

        package, new_model = site.updates.all()[parcel.number].package, model_id(shifted(table))
        half = Status(package.id, updates.RECEIVING, len(package.content) // 2, OLD_MODEL, {})
        site.updates.record_statuses({parcel.number: half})
        await phone.sees(f"<b>parcel</b> Runs model {OLD_MODEL}. 50%", ".updates")
        await phone.page.locator(".updates .list").scroll_into_view_if_needed()
        await phone.picture("updates")

        installed = Status(package.id, updates.INSTALLED, 0, new_model, {})
        refused = Status(package.id, updates.UNUSABLE, 0, OLD_MODEL, {})
        site.updates.record_statuses({parcel.number: installed, cart.number: refused})
        await phone.sees(f"<b>parcel</b> Runs model {new_model}. up to date", ".updates")
        await phone.sees(f"cart Runs model {OLD_MODEL}. Its firmware cannot run this model", ".updates")
        await expect(send).to_have_count(1)
