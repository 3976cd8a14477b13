"""A city's register on the page."""

from playwright.async_api import expect

from chirpfix.simulation.city import City
from chirpfix.site.labels.register import import_devices
from chirpfix.site.messages.imports import import_messages
from tests.service.rig import asynchronous, running
from tests.web.page.browser import PHONE, browsing

CITY = City(6000, 3)
# Draws a street of 20 devices, too many for labels, and counts the dots that are exactly in it.
DOTS_IN_STREET = """async () => {
    const { deviceMarkers } = await import("./static/map/devices.js");
    const { ground } = await import("./static/map/ground.js");
    const street = Array.from({ length: 20 }, (_, i) => (
        { id: `${i}`, status: "located", latitude: 50.88, longitude: 4.4 + i / 10000 }
    ));
    deviceMarkers(() => {})(street, null);
    return ground.layer.getLayers().filter((dot) => dot.getLatLng?.().lat === 50.88).length;
}"""


@asynchronous
async def test_the_view_appears_with_a_register_and_leads_with_the_wrong_device(site):
    site.configure(network="chirpstack", network_options={"server": "127.0.0.1", "webhook_only": True})
    messages = CITY.meters(CITY.scatter(12, 1), 2, 1)
    homes = {name: tuple(at) for name, *at in messages.table["device", "latitude", "longitude"].rows()}
    import_messages(site, messages.with_columns(latitude=None, longitude=None))
    for name, latitude, longitude in CITY.gateways().rows():
        site.gateways.place(name, latitude=latitude, longitude=longitude)

    def register(positions):
        import_devices(site, {name: {"name": name, "position": at} for name, at in positions.items()})

    async with running(site) as rig, browsing(rig, PHONE, fragment="#live") as (phone,):
        await phone.sees("Alerts")
        await expect(phone.page.get_by_role("link", name="Audit")).to_be_hidden()
        await phone.sees("12 DEVICES")
        assert await phone.page.evaluate(DOTS_IN_STREET) == 20
        register(homes | {"meter-1-7": (50.92, 4.45), "<b>silent</b>": (50.9, 4.4)})
        await phone.press("Audit", "link")
        await phone.sees("1 device not where registered · 11 devices where registered · 1 device never heard")
        rows = phone.page.locator("#panel .item")
        await expect(rows.last).to_contain_text("<b>silent</b>")
        await rows.first.click()
        await phone.sees("meter-1-7", "#map")
        await phone.picture("audit")
        register(homes)
        await phone.press("Check again")
        await phone.sees("12 devices where registered")
