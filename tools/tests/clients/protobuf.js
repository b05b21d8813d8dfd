// Asks the server at the given URL in protobuf, by its `.proto` file, and prints the answer.
import { fileURLToPath } from "node:url";
import protobuf from "protobufjs";

const [, , server, request] = process.argv;
const root = new protobuf.Root().loadSync(fileURLToPath(new URL("../../../net/ads.proto", import.meta.url)), { keepCase: true });
const [AdRequest, AdResponse] = ["AdRequest", "AdResponse"].map((name) => root.lookupType(name));
const body = AdRequest.encode(AdRequest.fromObject(JSON.parse(request))).finish();
const reply = await fetch(`${server}/v1/ads`, { method: "POST", headers: { "content-type": "application/x-protobuf" }, body });
if (!reply.ok) throw new Error(await reply.text());
console.log(JSON.stringify(AdResponse.toObject(AdResponse.decode(new Uint8Array(await reply.arrayBuffer())))));
