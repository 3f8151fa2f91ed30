// What limits one kernel, and what to try next.

import { percent, typeset } from "scripts/format.js";
import { list, section } from "scripts/parts/basics.js";
import { chart } from "scripts/parts/chart.js";
import { html, nothing } from "vendor/lit-html.js";

const UNITS = {
  device_memory: "Memory bandwidth",
  l2_cache: "L2 cache",
  l1_cache: "L1 cache",
  shared_memory: "Shared memory",
  single: "Single precision",
  double: "Double precision",
  integer: "Integer",
  special: "Special functions",
  issue: "Instruction issue",
};

export function limitSection({ limit, limit_sentences, next_step }) {
  const next = next_step ? html`<p class="next-step"><strong>Next:</strong> ${next_step}</p>` : nothing;
  if (!limit) return next;
  return html`<div class="columns wide-first limit">
    ${section("What limits it", "measured", [list(limit_sentences.map(typeset)), next])}
    ${limit.units.length ? section("Distance from each peak", "measured", unitChart(limit)) : nothing}
  </div>`;
}

function unitChart(limit) {
  const states = [
    { label: "As it is", colour: "series-1", units: limit.units },
    { label: "With the edits", colour: "good", units: limit.after?.units ?? [] },
  ];
  const names = (units) => units.map(({ unit }) => UNITS[unit]);
  const bar = ({ unit, fraction }) => ({
    x: fraction,
    y: UNITS[unit],
    figure: percent(fraction),
    text: `${UNITS[unit]}: ${percent(fraction)} of the peak`,
  });
  return chart({
    description: `Of the card's peaks it reaches: ${limit.units.map((own) => bar(own).text).join("; ")}.`,
    caption: "Work counted in a traced replay, over the measured time, against a probe of this card.",
    x: { title: "Of the peak", format: percent, min: 0, max: 1, step: 0.25 },
    y: { labels: [...new Set(states.flatMap(({ units }) => names(units)))] },
    series: states.map(({ label, colour, units }) => ({
      label,
      colour,
      kind: "bars",
      points: units.map(bar),
    })),
  });
}
