// All kernels under the card's roofs, each with the move that its edits make.

import { count, whole } from "scripts/format.js";
import { chart } from "scripts/parts/chart.js";
import { html, nothing } from "vendor/lit-html.js";

/** A warp's multiply-add is two operations in each of 32 lanes. */
const gflops = (instructionsPerMicrosecond) => (instructionsPerMicrosecond * 64) / 1e3;

const hasPlace = (state) => state?.flops > 0 && state.bytes > 0;
const figure = (value) => (value < 100 ? String(Number(value.toPrecision(2))) : whole(value));

function point(name, state) {
  const [x, y] = [state.flops / state.bytes, state.flops / state.microseconds / 1e3];
  return { x, y, text: `${name}: ${figure(y)} GFLOP/s, ${figure(state.gb_per_second)} GB/s` };
}

/** From the power of ten below the values to the one above. */
function decades(title, values) {
  const [low, high] = [
    Math.floor(Math.log10(Math.min(...values))),
    Math.ceil(Math.log10(Math.max(...values))),
  ];
  const ticks = Array.from({ length: high - low + 1 }, (_, index) => Number(`1e${low + index}`));
  return { title, isLog: true, ticks, min: ticks[0], max: ticks.at(-1), format: figure };
}

export function roofline(kernels) {
  const placed = kernels.filter((kernel) => hasPlace(kernel.limit));
  if (placed.length === 0) return nothing;

  const before = placed.map((kernel) => point(kernel.short_name, kernel.limit));
  const moves = placed
    .filter((kernel) => hasPlace(kernel.limit.after))
    .map(({ short_name, limit }) => [point(short_name, limit), point(`${short_name}, edited`, limit.after)]);
  const after = moves.map(([, end]) => end);

  const { peaks } = placed[0].limit;
  const bandwidth = peaks.memory_gb_per_second;
  const [single, double] = [peaks.single_per_microsecond, peaks.double_per_microsecond].map(gflops);
  const points = [...before, ...after];
  const x = decades("Operations for each distinct byte", [
    ...points.map((own) => own.x),
    double / bandwidth / 2,
    (2 * single) / bandwidth,
  ]);
  const y = decades("GFLOP/s", [...points.map((own) => own.y), x.min * bandwidth, single]);
  const corner = (peak) => ({ x: peak / bandwidth, y: peak });
  const roof = (label, colour, peak) => ({
    label: `${label}, ${whole(peak)} GFLOP/s`,
    kind: "dashes",
    colour,
    points: [corner(peak), { x: x.max, y: peak }],
  });
  const slope = [{ x: x.min, y: x.min * bandwidth }, corner(single)];

  const missing = kernels.filter((kernel) => kernel.limit).length - placed.length;
  const aboutMissing = missing
    ? ` Left out: ${count(missing, "kernel")} with no counted floating-point operations or bytes.`
    : "";
  return html`<section class="card roofline">
    <h2>Roofline</h2>
    ${chart({
      description: `Under the card's roofs: ${points.map((own) => own.text).join("; ")}.`,
      caption: `Far below a roof, something else is the limit. Data in the L2 cache can lift a kernel above the slope.${aboutMissing}`,
      x,
      y,
      series: [
        { label: "As it is", kind: "ring", colour: "series-1", points: before },
        { label: "With the edits", kind: "mark", colour: "good", points: after },
        ...moves.map((ends) => ({ kind: "line", colour: "good", points: ends })),
        { label: `Memory, ${whole(bandwidth)} GB/s`, kind: "dashes", colour: "muted", points: slope },
        roof("Single precision", "series-2", single),
        roof("Double precision", "series-4", double),
      ],
    })}
  </section>`;
}
