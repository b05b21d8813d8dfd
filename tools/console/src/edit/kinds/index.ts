// The form and the list of each kind of catalog object.
import { OF_CAMPAIGNS } from "./campaigns";
import { OF_DSPS } from "./dsps";
import { OF_INVENTORY } from "./inventory";
import { OF_RULES } from "./rules";
import { OF_SETTINGS } from "./settings";

export const KINDS = new Map(
  Object.entries({ ...OF_CAMPAIGNS, ...OF_INVENTORY, ...OF_RULES, ...OF_DSPS, ...OF_SETTINGS }),
);
