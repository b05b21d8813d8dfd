// Reads the VAST at the given URL with Dailymotion's client, following wrappers, and prints its ads.
import { VASTClient } from "@dailymotion/vast-client";

const { ads } = await new VASTClient().get(process.argv[2], { resolveAll: true, allowMultipleAds: true });
const describe = ({ title, impressionURLTemplates, creatives: [linear] }) => ({
  title,
  seconds: linear.duration,
  media: linear.mediaFiles[0].fileURL,
  impressions: impressionURLTemplates.map(({ url }) => url),
  complete: linear.trackingEvents.complete,
});
console.log(JSON.stringify(ads.map(describe)));
