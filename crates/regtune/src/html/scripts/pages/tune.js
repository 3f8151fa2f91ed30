// The page of `tune`.

import {
  change,
  count,
  interval,
  percent,
  sentence,
  spills,
  time,
  times,
  typeset,
  UNKNOWN,
} from "scripts/format.js";
import { answer } from "scripts/parts/answer.js";
import { badge, folded, list, section, tile, tiles } from "scripts/parts/basics.js";
import { foldedCalculator } from "scripts/parts/calculator.js";
import { copyButton } from "scripts/parts/copying.js";
import { findingsSection } from "scripts/parts/findings.js";
import { heatMap } from "scripts/parts/heat-map.js";
import { kernelBrowser } from "scripts/parts/kernels.js";
import { limitSection } from "scripts/parts/limit.js";
import { patchCard } from "scripts/parts/patch.js";
import { roofline } from "scripts/parts/roofline.js";
import { table } from "scripts/parts/table.js";
import { timeChart } from "scripts/parts/time-chart.js";
import { html, nothing } from "vendor/lit-html.js";

const TONES = { faster: "good", keep: "plain", unverified: "warning", skipped: "warning" };
const NONE = "–";

const isFaster = (kernel) => kernel.verdict === "faster";
const verdict = (kernel) => badge(kernel.verdict_in_words, TONES[kernel.verdict]);
const share = (fraction) => (fraction < 0.01 ? "<1%" : percent(fraction));
const timeNow = (kernel) => kernel.microseconds[0];
const timeTuned = (kernel) => kernel.microseconds[1];
// What was timed in the program itself has no interval.
const speedup = ({ speedup: estimate, speedup_interval: bounds }) =>
  bounds ? `${times(estimate)} (${interval(bounds)})` : times(estimate);

const columns = [
  { title: "Verdict", isText: true, value: (kernel) => kernel.verdict, cell: verdict },
  {
    title: "Speedup",
    basis: "measured",
    value: (kernel) => kernel.speedup,
    cell: (kernel) => (isFaster(kernel) ? speedup(kernel) : NONE),
  },
  { title: "GPU time", basis: "measured", value: (kernel) => kernel.share, format: share },
  { title: "Now", basis: "measured", value: timeNow, format: time },
  {
    title: "Tuned",
    basis: "measured",
    value: timeTuned,
    format: (value) => (value == null ? NONE : time(value)),
  },
];

const limitColumn = {
  title: "Limit",
  basis: "measured",
  isText: true,
  value: (kernel) => typeset(kernel.brief_limit ?? UNKNOWN),
};

const variantColumns = [
  { title: "Settings", isText: true, value: (variant) => variant.label },
  { title: "Time", basis: "measured", value: (variant) => variant.microseconds, format: time },
  { title: "Speedup", basis: "measured", value: (variant) => variant.speedup, format: times },
  { title: "Registers", basis: "compiled", value: (variant) => variant.registers },
  { title: "Spills st / ld", basis: "compiled", value: (variant) => variant.spill_store_bytes, cell: spills },
  { title: "Occupancy", basis: "predicted", value: (variant) => variant.occupancy, format: percent },
  {
    title: "Output",
    isText: true,
    value: (own) => own.status.replace("_", " ") + (own.detail ? `: ${own.detail}` : ""),
  },
];

export const page = ({ arch, summary, kernels, patch, comparison }) => [
  answer(summary, kernels),
  patchCard(patch, comparison),
  kernelBrowser({
    kernels,
    columns: kernels.some((kernel) => kernel.limit) ? [...columns, limitColumn] : columns,
    details: (kernel) => details(kernel, arch),
    mark: verdict,
    noun: "kernel",
  }),
  roofline(kernels),
];

function details(kernel, arch) {
  const [[now], [main]] = [kernel.variants, kernel.measured];
  const remarks = list(kernel.remarks.map(typeset));
  const diagnosis = [findingsSection(kernel.findings), heatMap(kernel)];
  const reason = html`<p class="reason">${sentence(typeset(kernel.headline))}.</p>`;
  if (!now || !main) return [reason, limitSection(kernel), remarks, diagnosis];

  const launch = {
    arch,
    threads: main.block.reduce((product, side) => product * side),
    registers: now.registers,
    shared_bytes: now.shared_bytes + main.dynamic_shared_bytes,
  };
  return html`
    ${isFaster(kernel) ? nothing : reason} ${figures(kernel)} ${limitSection(kernel)}
    <div class="columns wide-first">
      ${section("Time against registers", "measured", timeChart(kernel, launch))}
      <div>${edits(kernel)} ${section("What it rests on", null, remarks)}</div>
    </div>
    ${diagnosis}
    ${folded(`As it is, and ${count(kernel.variants.length - 1, "variant")}`, () => variants(kernel))}
    ${foldedCalculator(launch, now.blocks_per_sm)}
  `;
}

function figures(kernel) {
  const [now] = kernel.variants;
  const tuned = (isFaster(kernel) && kernel.variants[kernel.best?.variant]) || now;
  const both = (format) => change(format(now), format(tuned));
  const launches = kernel.measured.length > 1 ? "the main launch" : "a launch";
  return tiles(
    isFaster(kernel)
      ? tile(
          "Speedup",
          "measured",
          times(kernel.speedup),
          `${interval(kernel.speedup_interval)}, 99% confidence`,
        )
      : nothing,
    tile(
      "Time",
      "measured",
      change(time(timeNow(kernel)), time(timeTuned(kernel) ?? timeNow(kernel))),
      `${launches}; ${share(kernel.share)} of the GPU time`,
    ),
    tile(
      "Registers",
      "compiled",
      both((own) => own.registers),
      `spills: ${both(spills)}`,
    ),
    tile(
      "Occupancy",
      "predicted",
      both((own) => percent(own.occupancy)),
      `blocks per SM: ${both((own) => own.blocks_per_sm)}`,
    ),
  );
}

function edits(kernel) {
  if (!isFaster(kernel)) return nothing;
  const where = kernel.source ? html`<p class="signature">${kernel.source}</p>` : nothing;
  if (!kernel.is_pasted) {
    const gain = ({ speedup, label }) =>
      html`<dt>${speedup == null ? "needed" : times(speedup)}</dt>
        <dd><code>${label}</code></dd>`;
    return section(
      "What each edit adds",
      "measured",
      html`${where}
        <dl class="topics gains">${kernel.contributions.map(gain)}</dl>`,
    );
  }
  const paste = ({ label, text }) =>
    html`<p class="muted">${sentence(label)}</p>
      <pre class="snippet paste">${text}</pre>
      ${copyButton("Copy", text)}`;
  const caveat = html`<p class="muted">
    This was built from the program's PTX, and not confirmed from its source.
  </p>`;
  return section("What to change", null, [where, kernel.paste.map(paste), caveat]);
}

function variants({ variants: rows, not_tried }) {
  return [
    html`<p class="muted">
      Times follow from median speedups in the race. Slow variants get few samples. A gain counts only if it
      holds when timed afresh, with all of its 99% interval at 1.02× or more.
    </p>`,
    table({
      noun: "row",
      columns: variantColumns,
      rows,
      searchText: (own) => `${own.label} ${own.status}`,
    }),
    list(not_tried.map(({ lever, reason }) => `Not tried, ${lever}: ${reason}.`)),
  ];
}
