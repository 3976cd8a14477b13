// The rules that send events to mail, chat or a webhook. The Alerts view shows them.

import { get, request } from "./api.js";
import { devicesFitting } from "./device_names.js";
import { typeFilter } from "./device_types.js";
import { ask, button, field, fill, h, item } from "./dom.js";
import { fetched, registeredDevices, state } from "./state.js";

/** @type {Record<string, string>} */
const KINDS = {
  zone_entered: "Enters a zone",
  zone_left: "Leaves a zone",
  moved: "Moves",
  battery_low: "Battery is low",
  away: "Is no longer heard",
  back: "Is heard again",
  gateway_down: "Gateway is down",
  gateway_up: "Gateway is up again",
};
/** @type {Pick<Rule, "name" | "kinds" | "device" | "zone">} */
const NEW_RULE = {
  name: "",
  kinds: ["zone_entered", "zone_left", "battery_low", "away", "gateway_down"],
  device: "",
  zone: null,
};
const REFRESH_MS = 2000;

/** @returns {View} */
export function rules() {
  const list = h(".list");
  const add = button("Add a rule", () => edit(NEW_RULE));
  const none = h("p.soft", "A rule sends alerts by mail, to a chat or a phone, or to a webhook.");
  const panel = h("section.stack", { "aria-label": "Rules" }, list, none, add);
  const known = fetched(() => get("rules"), []);
  let changes = 0;
  /** @type {{number: number, text: string, failed?: boolean} | null} */
  let lastTest = null;

  /** @param {Parameters<typeof request>} what */
  async function change(...what) {
    await request(...what);
    changes++;
    lastTest = null;
    update();
  }

  /** @param {typeof NEW_RULE & Partial<Rule>} rule */
  async function edit(rule) {
    /** @type {Pick<Zone, "number" | "name">[]} */
    const zones = await get("zones");
    if (rule.zone && !zones.some((zone) => zone.number === rule.zone))
      zones.push({ number: rule.zone, name: `${rule.zone_name} (removed)` });
    const name = h("input", { required: true, value: rule.name });
    const placeholder = rule.number ? "Leave empty to keep it" : "ntfys://ntfy.sh/my-topic";
    const url = h("input", {
      required: !rule.number,
      placeholder,
      autocomplete: "off",
      autocapitalize: "none",
      spellcheck: false,
    });
    registeredDevices(); // so that a large site's names are here when the rule is saved
    const device = h("input", {
      value: rule.device ?? "",
      placeholder: "Any device",
      autocapitalize: "none",
    });
    const zoneOptions = zones.map((each) =>
      h("option", { value: each.number, selected: each.number === rule.zone }, each.name),
    );
    const zone = h("select", h("option", { value: "" }, "Any zone"), zoneOptions);
    const type = typeFilter(() => {}, rule.type).select;
    const boxes = Object.keys(KINDS).map((kind) =>
      h("input", { type: "checkbox", value: kind, checked: rule.kinds.some((each) => each === kind) }),
    );
    const content = [
      field("Name", name),
      field("Send to (an Apprise URL)", url),
      h(
        "small",
        "For mail: mailtos://USER:PASSWORD@example.com. For a webhook: json://HOST/PATH. The URL is not shown again.",
      ),
      h(
        "fieldset.kinds",
        h("legend", "When"),
        boxes.map((box) => h("label", box, KINDS[box.value])),
      ),
      h(".row.even", field("Only this device", device), field("Only this zone", zone)),
      !type.hidden && field("Only this type", type),
    ];

    function save() {
      const kinds = boxes.filter((box) => box.checked).map((box) => box.value);
      if (!kinds.length) throw new Error("Choose at least one kind of event.");
      const typed = device.value.trim();
      // The id still finds the device if somebody has renamed it meanwhile.
      const chosen = device.value === rule.device ? rule.device_id : devicesFitting(typed).name || typed;
      const body = {
        name: name.value,
        url: url.value,
        kinds,
        device: chosen || null,
        zone: Number(zone.value) || null,
        type: type.value || null,
      };
      return rule.number ? change("PUT", `rules/${rule.number}`, body) : change("POST", "rules", body);
    }

    ask(rule.number ? "Edit the rule" : "Add a rule", content, { Save: save });
  }

  /** @param {Rule} rule */
  function remove(rule) {
    const warning = h("p", "Its URL is erased, and alerts that are waiting for its receiver are not sent.");
    ask(`Remove ${rule.name}?`, warning, {
      "Remove the rule": () => change("DELETE", `rules/${rule.number}`),
    });
  }

  /** @param {Rule} rule */
  async function test(rule) {
    lastTest = { number: rule.number, text: "Sending a test…" };
    update();
    const outcome = await request("POST", `rules/${rule.number}/test`).then(
      () => ({ text: "The receiver accepted the test." }),
      (fault) => ({ text: fault.message, failed: true }),
    );
    lastTest = { number: rule.number, ...outcome };
    update();
  }

  /** @param {Rule} rule */
  function row(rule) {
    const when = rule.kinds.map((kind) => KINDS[kind]).join(", ");
    const detail = [rule.receiver, when, rule.device, rule.type, rule.zone_name].filter(Boolean).join(" · ");
    const actions = [
      button("Test", () => test(rule)),
      button("Edit", () => edit(rule)),
      button("Remove", () => remove(rule), "danger"),
    ];
    return h(
      ".rule",
      item({ tone: rule.fault || rule.warning ? "bad" : "good", title: rule.name, detail }),
      rule.fault && h("p.error", `Alerts are waiting for the receiver: ${rule.fault}.`),
      rule.warning && h("p.error", rule.warning),
      lastTest?.number === rule.number &&
        h(lastTest.failed ? "p.error" : "p.soft", { role: "status" }, lastTest.text),
      state.may("admin") && h(".row.even", actions),
    );
  }

  function update() {
    known.follow(`${changes} ${Math.floor(Date.now() / REFRESH_MS)}`);
    add.hidden = !state.may("admin");
    none.hidden = known.value.length > 0;
    fill(list, [known.value, lastTest], () => known.value.map(row));
  }

  return { panel, update };
}
