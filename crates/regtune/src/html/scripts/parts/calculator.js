// The occupancy calculator: live inputs, the answer, and the three curves of the classic spreadsheet.

import { advice } from "scripts/advice.js";
import { LIMITERS, count, limiters, percent, whole } from "scripts/format.js";
import { FIELDS } from "scripts/launch-inputs.js";
import { WARP_SIZE, occupancy, steps } from "scripts/occupancy.js";
import { folded, section, stateful, tile, tiles, withCode } from "scripts/parts/basics.js";
import { chart } from "scripts/parts/chart.js";
import { architectures } from "scripts/start.js";
import { html, nothing } from "vendor/lit-html.js";

export const OCCUPANCY_AXIS = { title: "Occupancy", min: 0, max: 1, step: 0.25, format: percent };

/** Whether the model gives these blocks for the launch. A report may lack its barriers or its carve-out. */
export function reproduces(launch, blocks) {
  const limits = architectures.get(launch.arch);
  return Boolean(limits && launch.threads) && occupancy(limits, launch).blocks_per_sm === blocks;
}

/** For one kernel of a report, if it would start from the report's own answer. */
export const foldedCalculator = (launch, blocks) =>
  reproduces(launch, blocks) ? folded("Occupancy calculator", () => calculator(launch)) : nothing;

/**
 * `launch` has the FIELDS. `firstAdvice` holds for it alone, and so goes once an input changes.
 * `onChange(block, isFirst)` gets null while an input cannot be read.
 */
export function calculator(launch, { firstAdvice = [], onChange = () => {} } = {}) {
  const first = { barriers: 0, carveout_percent: null, ...launch };
  const isFirst = (block) => FIELDS.every(({ name }) => block[name] === first[name]);
  return stateful({ block: first, invalid: null }, ({ block, invalid }, update) => {
    const read = ({ currentTarget: { elements } }) => {
      const block = Object.fromEntries(
        FIELDS.map((field) => [field.name, valueOf(field, elements[field.name])]),
      );
      const invalid = FIELDS.find(({ name }) => block[name] === undefined);
      update({ block, invalid });
      onChange(invalid ? null : block, isFirst(block));
    };
    const limits = architectures.get(block.arch);
    return html`
      <form class="inputs" autocomplete="off" @input=${read} @submit=${(event) => event.preventDefault()}>
        ${FIELDS.map((field) => html`<label>${field.label} ${input(field, first[field.name], block[field.name] === undefined)}</label>`)}
        <datalist id="architectures">${[...architectures.values()].map(option)}</datalist>
      </form>
      <div aria-live="polite">
        ${invalid ? complaint(invalid) : answer(limits, block, isFirst(block) ? firstAdvice : [])}
      </div>
      ${invalid ? nothing : html`<div class="columns three">${curves(limits, block)}</div>`}
    `;
  });
}

function valueOf({ name, parse, isOptional }, { value, placeholder, validity }) {
  if (isOptional && value === "" && !validity.badInput) return null;
  return parse(name === "arch" ? value || placeholder : value);
}

function option({ name, gpus }) {
  const capability = name.replace(/^sm_(\d+)(\d)$/, "$1.$2");
  return html`<option value=${name} label=${[capability, ...gpus.slice(0, 2)].join(", ")}></option>`;
}

function input({ name, max, isOptional }, value, isInvalid) {
  if (name === "arch") return architectureInput(value, isInvalid);
  return html`<input
    type=${max ? "number" : "text"}
    name=${name}
    min=${max ? 0 : nothing}
    max=${max ?? nothing}
    value=${value ?? ""}
    placeholder=${isOptional ? "default" : ""}
    aria-invalid=${isInvalid}
  />`;
}

/** A browser lists only the choices that match the text, so that is put aside while the field has the focus. */
function architectureInput(value, isInvalid) {
  const putAside = ({ target }) =>
    Object.assign(target, { placeholder: target.value || target.placeholder, value: "" });
  const putBack = ({ target }) => (target.value ||= target.placeholder);
  return html`<input
    name="arch"
    list="architectures"
    value=${value}
    aria-invalid=${isInvalid}
    @focus=${putAside}
    @blur=${putBack}
  />`;
}

const complaint = ({ label, expected }) => html`<p class="complaint">${label}: give ${expected}.</p>`;

function answer(limits, block, moreAdvice) {
  const topics = [...advice(limits, block), ...moreAdvice].filter(([, sentences]) => sentences.length > 0);
  const result = occupancy(limits, block);
  const allowance = result.allowed.map(([limiter, blocks]) => `${LIMITERS[limiter]} ${blocks}`).join(", ");
  return html`
    ${tiles(
      tile("Occupancy", "predicted", result.blocks_per_sm ? percent(result.occupancy) : "cannot launch"),
      tile("Blocks per SM", null, whole(result.blocks_per_sm)),
      tile("Warps per SM", null, `${result.warps_per_sm} of ${limits.max_warps_per_sm}`),
      tile("Limited by", null, limiters(result.limiters)),
    )}
    <dl class="topics advice">
      ${topics.map(
        ([topic, sentences]) =>
          html`<dt>${topic}</dt>
            <dd>${withCode(sentences.join(" "))}</dd>`,
      )}
    </dl>
    <p class="muted">Blocks that each resource allows: ${allowance}.</p>
  `;
}

function curves(limits, block) {
  const kib = (bytes) => whole(bytes / 1024);
  const shared = limits.max_shared_per_block;
  return [
    {
      title: "Registers a thread",
      field: "registers",
      unit: 1,
      last: limits.max_registers_per_thread,
      noun: "register",
    },
    {
      title: "Threads in a block",
      field: "threads",
      unit: WARP_SIZE,
      last: limits.max_threads_per_block,
      noun: "thread",
    },
    {
      title: "Shared memory, KiB",
      field: "shared_bytes",
      unit: limits.shared_unit,
      last: shared,
      noun: "byte",
      format: kib,
    },
  ].map((axis) => curve(limits, block, axis));
}

function curve(limits, block, { title, field, unit, last, noun, format }) {
  // Corners come in pairs, and the second of each is the largest value with that occupancy.
  const corners = steps(limits, block, field, unit, last).map(({ x, y }, index) => ({
    x,
    y,
    text: index % 2 ? `${percent(y)} up to ${count(x, noun)}` : `${percent(y)} above ${count(x, noun)}`,
  }));
  const [x, y] = [block[field], occupancy(limits, block).occupancy];
  const text = `${percent(y)} at ${count(x, noun)}`;
  const step = 2 ** Math.ceil(Math.log2(last / 4));
  const ticks = [0, 1, 2, 3].map((index) => index * step).filter((tick) => tick < last - step / 3);
  const picture = chart({
    description: `Occupancy against ${title}: ${text}`,
    x: { min: 0, max: last, ticks: [...ticks, last], format },
    y: { ...OCCUPANCY_AXIS, title: null },
    series: [
      { kind: "area", colour: "predicted", points: corners },
      { kind: "mark", colour: "text", points: x <= last ? [{ x, y, text }] : [] },
    ],
  });
  return section(title, null, picture);
}
