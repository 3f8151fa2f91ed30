// The page of `sweep`.

import { bytes, percent, sentence, spills, whole } from "scripts/format.js";
import { badge, folded, list, section, tile, tiles } from "scripts/parts/basics.js";
import { foldedCalculator } from "scripts/parts/calculator.js";
import { archColumn, kernelBrowser } from "scripts/parts/kernels.js";
import { table } from "scripts/parts/table.js";
import { variantChart } from "scripts/parts/variant-chart.js";
import { html, nothing } from "vendor/lit-html.js";

const asIs = (kernel) => kernel.variants[0] ?? {};
const highest = ({ variants }) =>
  variants.length ? Math.max(...variants.map((own) => own.occupancy)) : null;

const columns = [
  { ...archColumn, value: (kernel) => kernel.occupancy_arch },
  { title: "ptxas", isText: true, value: (kernel) => kernel.ptxas_version },
  { title: "Registers", basis: "compiled", value: (kernel) => asIs(kernel).registers },
  {
    title: "Spills st / ld",
    basis: "compiled",
    value: (kernel) => asIs(kernel).spill_store_bytes,
    cell: (kernel) => spills(asIs(kernel)),
  },
  { title: "Occupancy", basis: "predicted", value: (kernel) => asIs(kernel).occupancy, format: percent },
  { title: "Highest", basis: "predicted", value: highest, format: percent },
];

/** Spills to shared memory show only as more of that. */
function spillsOf(variant, now) {
  const shared = variant.shared_bytes - now.shared_bytes;
  if (shared <= 0) return spills(variant);
  const local = variant.spill_store_bytes === 0 ? "" : `${spills(variant)}, and `;
  return `${local}${bytes(shared)} in shared memory`;
}

const variantColumns = (now) => [
  { title: "Settings", isText: true, value: (variant) => variant.label },
  { title: "Registers", basis: "compiled", value: (variant) => variant.registers },
  {
    title: "Spills st / ld",
    basis: "compiled",
    value: (variant) => variant.spill_store_bytes,
    cell: (variant) => spillsOf(variant, now),
  },
  { title: "Stack", basis: "compiled", value: (variant) => variant.stack_bytes, format: bytes },
  { title: "Shared", basis: "compiled", value: (variant) => variant.shared_bytes, format: bytes },
  {
    title: "Occupancy",
    basis: "predicted",
    value: (variant) => variant.occupancy,
    cell: (variant) => (variant.blocks_per_sm ? percent(variant.occupancy) : "cannot launch"),
  },
];

export const page = ({ kernels }) =>
  kernelBrowser({ kernels, columns, details, mark: (kernel) => badge(kernel.occupancy_arch, "plain") });

function details(kernel) {
  const { variants, built_by, ptxas_version } = kernel;
  const remarks = list(
    [
      kernel.reason && `Skipped: ${kernel.reason}.`,
      built_by &&
        `The file's own code is from ${built_by}, and differs from what ptxas ${ptxas_version} makes of it.`,
      ...kernel.not_compiled.map(({ label, message }) => `ptxas refused ${label}: ${message}`),
    ].filter(Boolean),
  );
  if (variants.length === 0) return remarks;

  const [now] = variants;
  const launch = {
    arch: kernel.occupancy_arch,
    threads: kernel.threads,
    registers: now.registers,
    shared_bytes: now.shared_bytes + kernel.dynamic_shared_bytes,
  };
  const frontier = variants
    .filter((own) => own.frontier || own === now)
    .sort((a, b) => a.occupancy - b.occupancy);
  const tableOf = (rows) => table({ noun: "variant", columns: variantColumns(now), rows, pageSize: 25 });
  return html`
    <p class="signature">${kernel.file}, ptxas ${ptxas_version}</p>
    ${tiles(
      tile("Registers", "compiled", whole(now.registers), "as it is"),
      tile("Spills st / ld", "compiled", spills(now), "as it is"),
      tile("Occupancy", "predicted", percent(now.occupancy), `with blocks of ${kernel.threads}`),
      tile("Highest", "predicted", percent(highest(kernel)), "occupancy of any setting"),
    )}
    ${section("The frontier", null, [
      html`<p class="muted">
        No other setting is better in occupancy, spills or shared memory, and as good in the rest. That does
        not say which is fastest:
        <code>regtune tune</code> measures it on a GPU.
      </p>`,
      tableOf(frontier),
    ])}
    ${section("Spills against registers", "compiled", spillChart(variants, launch))} ${remarks}
    ${frontier.length < variants.length ? folded(`All ${variants.length} variants`, () => tableOf(variants)) : nothing}
    ${foldedCalculator(launch, now.blocks_per_sm)}
  `;
}

function spillChart(variants, launch) {
  // Where spills are unknown, the stack that holds them stands in.
  const hasSpills = variants.every((variant) => variant.spill_store_bytes != null);
  const [field, what] = hasSpills ? ["spill_store_bytes", "spill stores"] : ["stack_bytes", "stack"];
  const points = (keep) =>
    variants
      .filter((own, index) => own[field] != null && keep(own, index))
      .map((own) => ({
        x: own.registers,
        y: own[field],
        text: [own.label, `${bytes(own[field])} of ${what}, ${percent(own.occupancy)} occupancy`],
      }));
  return variantChart({
    launch,
    variants,
    description: `Bytes of ${what} against registers. The tables have the same figures.`,
    caption: "Nothing was timed.",
    y: { title: `${sentence(what)}, bytes`, min: 0, max: variants.some((own) => own[field]) ? undefined : 8 },
    series: [
      { label: "As it is", kind: "ring", colour: "text", points: points((_, index) => index === 0) },
      {
        label: "On the frontier",
        kind: "mark",
        colour: "series-1",
        points: points((own) => own.frontier && !own.settings.shared_spilling),
      },
      {
        label: "The same, spilling to shared memory",
        kind: "mark",
        colour: "series-2",
        points: points((own) => own.frontier && own.settings.shared_spilling),
      },
      { label: "Other settings", kind: "faint", colour: "muted", points: points((own) => !own.frontier) },
    ],
  });
}
