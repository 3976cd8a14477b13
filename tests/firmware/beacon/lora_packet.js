// Reads a beacon's frames with npm's lora-packet, deriving the session keys itself, and builds a downlink.
const lora = require("lora-packet");
const job = JSON.parse(require("node:fs").readFileSync(0));
const bytes = (hex) => Buffer.from(hex, "hex");
const appKey = bytes(job.app_key);

const request = lora.fromWire(bytes(job.request));
const accept = lora.fromWire(lora.decryptJoinAccept(lora.fromWire(bytes(job.accept)), appKey));
const { NwkSKey, AppSKey } = lora.generateSessionKeys(
  appKey,
  accept.NetID,
  accept.AppNonce,
  request.DevNonce,
);

const data = job.data.map(([hex, count]) => {
  const packet = lora.fromWire(bytes(hex));
  const high = Buffer.alloc(2);
  high.writeUInt16LE(count >>> 16);
  return [
    lora.verifyMIC(packet, NwkSKey, undefined, high),
    packet.getFCnt(),
    packet.FOpts.toString("hex"),
    packet.FRMPayload.length ? lora.decrypt(packet, AppSKey, NwkSKey, high).toString("hex") : "",
  ];
});

const fields = {
  MType: "Confirmed Data Down",
  DevAddr: accept.DevAddr,
  FCnt: 5,
  FPort: 0,
  payload: bytes("06"),
};
console.log(
  JSON.stringify({
    request: [
      lora.verifyMIC(request, undefined, appKey),
      request.DevEUI.toString("hex"),
      request.AppEUI.toString("hex"),
    ],
    accept: [
      lora.verifyMIC(accept, undefined, appKey),
      accept.DevAddr.toString("hex"),
      accept.getRxDelayDel(),
    ],
    data,
    downlink: lora.fromFields(fields, AppSKey, NwkSKey).getPHYPayload().toString("hex"),
  }),
);
