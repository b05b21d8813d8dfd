// What the server's reason codes mean to someone who can do something about them.
import { titled } from "./format";

/** In the order in which a request meets them. Each has a name, and the remedy. */
export const STAGES: { name: string; reasons: Record<string, [string, string]> }[] = [
  {
    name: "Match its targeting",
    reasons: {
      not_booked: ["Not booked on the slot", "Add the slot to the campaign."],
      no_traffic: [
        "Its slots get too few requests",
        "Check that the slots' tags are on your pages, or book more slots.",
      ],
      targeting: ["Targeting does not match", "Widen the targeting, or check that requests carry its attributes."],
      blocked: ["On a block list", "See the campaign's and the catalog's `block`."],
      not_allowed: ["Not on an allow list", "See the campaign's and the catalog's `allow`."],
      no_consent: ["No consent to look at audiences", "It excludes an audience, which needs the user's consent."],
      audience_unavailable: ["An audience is not loaded", "Upload the audience that it excludes."],
    },
  },
  {
    name: "Come while it runs",
    reasons: {
      draft: ["It is a draft", "Clear Draft in its settings."],
      paused: ["Paused", "Resume the campaign, and see that its slot is not paused."],
      not_started: ["Not started", "Wait for its start, or move that."],
      ended: ["Ended", "Move its end."],
      outside_daypart: ["Outside its hours", "Add hours in the daypart grid."],
    },
  },
  {
    name: "Pass blocks and rules",
    reasons: {
      emergency_block: ["Emergency block", "A manager can lift it under Changes."],
      traffic_rule: ["Blocked by a traffic rule", "Explain one request to see which rule."],
      below_floor: ["Below the floor", "Raise its price, or lower the slot's floor."],
      duplicate: ["A like ad is on the page", "A page rule allows one for each advertiser, product or title."],
      competitor: ["A competitor is on the page", "See the page rules."],
      category_exclusion: ["Its category is taken", "It or another campaign of its category is exclusive."],
      hidden: ["Hidden by the user", "Users have asked not to see it."],
      out_of_turn: ["Not its turn in a rotation", "See the rotation's steps."],
      ineligible: ["Refused by an outside check", "See the campaign's checks."],
      check_failed: ["An outside check gave no answer", "See that the check's service is up."],
    },
  },
  {
    name: "Have a creative that fits",
    reasons: {
      no_creative: ["No creative applies", "Give a creative a weight, and see its slots and groups."],
      no_style: ["Fits none of the slot's styles", "See the creative's size and texts."],
      wrong_format: ["Wrong format", "The slot takes another kind of ad."],
      wrong_size: ["Wrong size or length", "The slot takes another size."],
    },
  },
  {
    name: "Are within caps and budget",
    reasons: {
      no_device_id: ["No device ID for its caps", "Send device IDs, or remove the caps."],
      frequency_cap: ["Frequency cap reached", "Loosen the caps of the campaign, its advertiser or its slot."],
      budget_reached: ["Budget or goal reached", "Raise the budget or the goal."],
      ahead_of_pace: [
        "Held back by pacing",
        "What is left is spread over the time that is left, also when it is behind.",
      ],
      outside_share: ["Outside its share", "Raise its share."],
      journal_failing: ["The journal is failing", "Ask an operator to look at the disk."],
    },
  },
  { name: "Are won", reasons: { outranked: ["Outranked", "Raise its price or its tier."] } },
];

const KNOWN = new Map(
  STAGES.flatMap((stage, at) =>
    Object.entries(stage.reasons).map(([code, [name, remedy]]) => [code, { name, remedy, at }]),
  ),
);
const OF_RULES = 2;

export const reasonName = (code: string): string => KNOWN.get(code)?.name ?? titled(code);
export const remedyFor = (code: string): string => KNOWN.get(code)?.remedy ?? "Explain one request to see the details.";
export const stageOf = (code: string): number => KNOWN.get(code)?.at ?? OF_RULES;
