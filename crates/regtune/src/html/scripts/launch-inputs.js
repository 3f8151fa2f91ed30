// The calculator's fields. They take what the options of `regtune occupancy` take.

import { architectures } from "scripts/start.js";

const LARGEST = 2 ** 32 - 1;
const DEEPEST_BLOCK = 64;

/** `parse(text)` gives undefined for what it cannot read. Then `expected` says what to give. */
export const FIELDS = [
  {
    name: "arch",
    label: "Architecture",
    parse: architecture,
    expected: `one like sm_90, 9.0 or H100. Known are ${[...architectures.keys()].join(", ")}`,
  },
  {
    name: "threads",
    label: "Threads in a block",
    parse: threads,
    expected: "a whole number, 1 or more, or a shape like 16x16",
  },
  { name: "registers", label: "Registers a thread", ...upTo(LARGEST), expected: "a whole number, 0 or more" },
  {
    name: "shared_bytes",
    label: "Shared bytes",
    parse: bytes,
    expected: "a whole number of bytes, like 4096, 48K or 16112+16",
  },
  { name: "barriers", label: "Barriers", ...upTo(16) },
  { name: "carveout_percent", label: "Carve-out, %", ...upTo(100), isOptional: true },
];

function whole(text, most = LARGEST) {
  return /^\d+$/.test(text.trim()) && Number(text) <= most ? Number(text) : undefined;
}

function upTo(max) {
  return { max, parse: (text) => whole(text, max), expected: `a whole number, from 0 to ${max}` };
}

function architecture(text) {
  const digits = text.trim().match(/^(?:sm_?|compute_)?(\d+)\.?(\d)[af]?$/i);
  const name = digits && `sm_${digits[1]}${digits[2]}`;
  if (architectures.has(name)) return name;
  // "4090" is enough, but "A100" must not become "RTX A100".
  const plain = (own) => own.toLowerCase().replace(/nvidia|geforce|tesla|quadro|[^a-z\d]/g, "");
  const having = (gpu) => [...architectures.values()].find(({ gpus }) => gpus.map(plain).includes(gpu));
  return ["", "rtx", "gtx"].map((series) => having(series + plain(text))).find(Boolean)?.name;
}

function threads(text) {
  const sides = text.split(/[x×]/i).map((side) => whole(side));
  const volume = sides.reduce((product, side) => product * side);
  const isShape = sides.length <= 3 && (sides[2] ?? 1) <= DEEPEST_BLOCK;
  return isShape && volume >= 1 && volume <= LARGEST ? volume : undefined;
}

function bytes(text) {
  let sum = 0;
  for (const term of text.split("+")) {
    const kib = term.trim().match(/^(.*)(?:kib|kb|k)$/i);
    sum += kib ? 1024 * whole(kib[1]) : whole(term);
  }
  return sum <= LARGEST ? sum : undefined;
}
